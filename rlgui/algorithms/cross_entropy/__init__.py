"""The cross-entropy method, and the four kinds of policy that it can fit."""
