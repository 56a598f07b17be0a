"""Neural networks: building one, local training, scoring, and its model file."""
