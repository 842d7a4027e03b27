"""The exact solver: optimal control and policy evaluation, at any discount from 0 to 1."""
