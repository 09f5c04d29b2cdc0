"""Blocks of nodes that do one job, matched by structure and never by name. One kind a file; `find` runs them."""
