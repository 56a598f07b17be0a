"""Runs the rounds and never sees a row. It reaches members only through the protocol."""
