"""Holds the code that the backends' trace importers share."""
