"""A regular package, so that no installed package named `tests` can hide it from a child process."""
