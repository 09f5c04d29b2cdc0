"""Gives a model another dtype, and says what that did to it.

`convert` and `accuracy` run in the caller's process. `task` runs in a worker, where one of the `recipes` edits a `Draft`.
"""
