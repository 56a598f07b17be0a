"""Formats 1 and 2, as alphatune 0.1.0 (commit 5ac5790) and 0.2.0 (commit 4b2cdea) wrote them.

Everything that is kept only so that their files open is in this folder. `verify` recomputes a stored run
and demands equality, so the phases, rules, flags and files here are frozen copies, which call none of the
live ones. What is read is handed on as today's values, so that nothing else needs to know of old formats.
"""
