"""Keeps names that come from a model, a zip or a browser inside their folder, on every system."""

import re
from pathlib import PurePosixPath, PureWindowsPath

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
MAX_NAME_LENGTH = 60  # characters, of up to four bytes each


def safe_relative_path(name: str) -> PurePosixPath | None:
    """Returns the name as a relative path, or None if it could lead out of a folder."""
    path = PurePosixPath(name.replace("\\", "/"))
    escapes = path.is_absolute() or PureWindowsPath(name).drive or "\0" in name
    return None if escapes or not path.parts or any(not part.strip(". ") for part in path.parts) else path


def base_name(name: str) -> str:
    return re.split(r"[/\\]", name)[-1]


def safe_name(name: str) -> str:
    """Returns the closest name to `name` that every file system accepts."""
    cleaned = re.sub(r'[<>:"|?*\x00-\x1f\ud800-\udfff]', "_", base_name(name))[-MAX_NAME_LENGTH:].strip(". ")
    return f"_{cleaned}" if _WINDOWS_DEVICES.fullmatch(cleaned) else cleaned or "model.onnx"
