"""Locates the providers' virtual environments. ONNX Runtime's wheels overwrite each other, so each gets its own."""

import sys
from pathlib import Path

from rooflight.store.home import home


def environment_folder(provider: str) -> Path:
    return home() / "providers" / provider


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def private_python(provider: str) -> str | None:
    python = python_in(environment_folder(provider))
    return str(python) if python.is_file() else None
