"""The docked panels, listed in `registry`."""
