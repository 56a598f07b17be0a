"""Gradient-boosted trees: a member's part in growing shared ones, its own, and both as a PyTorch module."""
