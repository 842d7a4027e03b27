"""Speed optimizations. None changes what an algorithm computes."""
