"""A run as a file for other people and other tools."""
