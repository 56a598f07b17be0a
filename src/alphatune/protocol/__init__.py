"""The requests and replies, and the one-method Federation that carries them."""
