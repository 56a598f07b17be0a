"""Finished models in use: finding one, predicting with it, and exporting it."""
