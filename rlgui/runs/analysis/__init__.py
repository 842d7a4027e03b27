"""Data that is derived from a run for display."""
