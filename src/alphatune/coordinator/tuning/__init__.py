"""The tuning methods."""
