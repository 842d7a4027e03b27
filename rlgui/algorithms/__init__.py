"""Algorithms: resumable steppers, listed in `registry`."""
