"""Changes that may make a model faster, one a file, and the trial that checks and measures them on a copy."""
