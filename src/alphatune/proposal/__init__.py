"""`init` and `split`, which get a user from raw files to a market file."""
