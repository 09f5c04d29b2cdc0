"""Cost rules, one op family a file. Every module in this folder is loaded, and registers its rules."""

import importlib
import pkgutil


def load() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
