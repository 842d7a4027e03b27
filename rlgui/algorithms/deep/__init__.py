"""Algorithms with neural networks, and the parts that they share. Only these import torch."""
