"""Measures a model as a service runs it: under concurrent callers, or generating a whole answer."""
