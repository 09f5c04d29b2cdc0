"""Runs in a fresh process, perhaps under another interpreter: only the standard library, NumPy and one runtime."""
