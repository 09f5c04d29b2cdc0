"""Experiments that test a verdict, and small models that reproduce a kernel."""
