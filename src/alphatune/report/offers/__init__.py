"""An offer that a member is considering, in words for the console and the terminal."""
