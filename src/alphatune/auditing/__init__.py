"""Replaying a market's tasks and merges, and comparing them with what its ledger records."""
