"""Reads a path that a user typed."""

import os
from pathlib import Path


def user_path(text: str | os.PathLike[str]) -> Path:
    """Returns the absolute path, with a leading ~ expanded. A name such as ~draft.onnx, which is no user's, stays."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111 (Path.expanduser raises on such a name)
