"""Worlds: MDPs, grids, Gymnasium environments and Atari games, and their files."""
