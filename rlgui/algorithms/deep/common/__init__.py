"""Building blocks of the deep algorithms."""
