"""Columns of free text, which become inputs as hashed words or through a frozen encoder."""
