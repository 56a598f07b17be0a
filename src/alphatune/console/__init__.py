"""The member's console: pages that its node serves on loopback, drawn from the member's own directory."""
