"""Gives a model another dtype, and says what that did to it.

`convert` and `accuracy` run in the caller's process. In a worker, `task` has one of the `recipes` edit a `Draft`.
"""
