"""Training, evaluating, saving and exporting runs."""
