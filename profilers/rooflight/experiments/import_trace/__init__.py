"""Profiles that were recorded elsewhere."""
