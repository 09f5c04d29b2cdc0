"""Searches for the batch, threads and concurrency that give the most items a second."""
