"""From a request to a `Run`."""
