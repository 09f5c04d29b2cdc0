"""Reads a run: times, costs, memory levels, verdicts, patterns and roll-ups. `analyse.analyse` is the way in."""
