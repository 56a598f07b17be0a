"""Engines carry tasks to members and replies back, and do nothing else."""
