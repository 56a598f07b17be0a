"""Growing boosted trees from the sums of the members' masked histograms."""
