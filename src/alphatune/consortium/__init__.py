"""A market whose parties are on separate machines and do not trust each other.

coordinator -> federation -> client == FLARE, mutual TLS ==> endpoint -> verifying_member -> member
"""
