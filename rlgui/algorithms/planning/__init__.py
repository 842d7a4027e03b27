"""Planners: dynamic programming on a known transition table."""
