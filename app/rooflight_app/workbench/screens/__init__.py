"""One page a file, each with a `show()`."""
