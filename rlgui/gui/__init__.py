"""The window. Only this package imports Qt, and `launch` does so only when a window can open."""
