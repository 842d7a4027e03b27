"""The window for comparisons and lessons, and each algorithm's page."""
