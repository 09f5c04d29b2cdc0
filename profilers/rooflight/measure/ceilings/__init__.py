"""Measures how fast a device can go, with small models on the same provider."""
