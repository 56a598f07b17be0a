"""The market's arithmetic: pure functions, with no torch and no I/O.

Vectors and both axes of a matrix follow the members' names in sorted order.
"""
