"""Presents results as tables, charts, HTML panels and exported files."""
