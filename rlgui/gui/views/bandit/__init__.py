"""The bandit view: editor and arm statistics, manual play, and strategy comparison."""
