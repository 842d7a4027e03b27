"""Editors for grid worlds, graph MDPs and bandits."""
