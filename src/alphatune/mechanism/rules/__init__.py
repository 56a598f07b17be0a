"""The payment rules."""
