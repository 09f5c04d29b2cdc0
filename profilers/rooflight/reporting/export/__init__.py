"""Exports a run to files for other people and other tools."""
