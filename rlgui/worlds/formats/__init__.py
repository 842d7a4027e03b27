"""Readers and writers of world files."""
