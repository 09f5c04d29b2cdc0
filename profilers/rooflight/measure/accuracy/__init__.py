"""Measures how far a changed model's outputs are from the original's, over many inputs."""
