"""From a market file to validated terms, with every problem reported at once."""
