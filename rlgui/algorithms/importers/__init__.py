"""Agents that other libraries trained, read without running code from their files."""
