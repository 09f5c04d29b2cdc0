"""Cost rules, with one op family in each file. Every module in this folder is imported, and registers its rules."""

import importlib
import pkgutil


def load() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
