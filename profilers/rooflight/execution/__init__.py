"""Runs typed tasks in worker processes, within limits, and explains their failures."""
