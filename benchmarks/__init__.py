"""Timings beside rival libraries, and learning targets. Never run by the tests."""
