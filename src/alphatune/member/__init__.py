"""One organisation's side of a market: its data, the network, local training and scores."""
