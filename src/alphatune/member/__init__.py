"""One organisation's side of a market: how it answers tasks, its own models, and its bid."""
