"""Atari games, on a pool of emulator processes."""
