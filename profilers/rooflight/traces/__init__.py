"""Turns what runtimes record into kernels, one format a file."""
