"""Compares runs, and decides whether they really differ."""
