"""Execution providers, one a file. Each turns a request into a `Target` that the worker obeys."""
