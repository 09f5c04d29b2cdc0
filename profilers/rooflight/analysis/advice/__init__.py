"""What would make a model faster: one rule a file, listed in `rules`."""
