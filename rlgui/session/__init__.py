"""The state and the controllers behind the window, without Qt. Start reading at `session.py`."""
