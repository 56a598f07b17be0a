"""Evaluating a member's final model on labelled rows, for whoever must approve its use. Nothing is sent."""
