"""Bandit strategies: one module per strategy, over one compiled loop that trains many independent runs."""
