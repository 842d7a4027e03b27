"""Textbook MDPs that are generated from a few parameters."""
