"""The ledger, checkpoints and result of a run, and their verification. Nothing here needs torch."""
