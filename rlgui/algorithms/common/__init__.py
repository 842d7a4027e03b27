"""What several algorithm families share."""
