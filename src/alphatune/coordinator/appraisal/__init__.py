"""The appraisal methods."""
