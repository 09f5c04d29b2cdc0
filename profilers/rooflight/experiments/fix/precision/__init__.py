"""Chooses a precision for each layer, so that the model is as fast as its error budget allows.

`search.search_precision` is the entry point, and docs/precision.md describes the method.
"""
