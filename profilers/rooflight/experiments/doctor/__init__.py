"""Checks Rooflight's own method on a device, and remembers what must not be trusted there."""
