"""Finds patterns: groups of nodes that do one job, matched by structure and never by name.

Each kind of pattern has its own file, and `find.py` runs them all.
"""
