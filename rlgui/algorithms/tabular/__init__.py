"""Tabular methods: one module per algorithm, over one compiled training loop."""
