"""Menu and toolbar actions."""
