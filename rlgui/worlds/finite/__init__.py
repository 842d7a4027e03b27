"""A finite MDP as a world: its environments and its serialization."""
