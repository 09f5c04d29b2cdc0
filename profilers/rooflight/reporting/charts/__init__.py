"""The charts, one in each file. Each has a `TITLE`, a `HOW_TO_READ` caption and a `draw` function."""
