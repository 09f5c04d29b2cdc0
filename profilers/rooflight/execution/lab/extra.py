"""Checks that the lab's packages are installed, and that two machines have versions that work together."""

import sys
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec

from rooflight.errors import RooflightError

_PACKAGES = ("distributed", "cryptography")


def require() -> None:
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise RooflightError(
            "lab-not-installed",
            "A lab, and so {--on}, needs the extra rooflight[lab], and this installation lacks {packages}. "
            "Install Rooflight again with that extra.",
            packages=" and ".join(missing),
        )


def versions() -> dict[str, str]:
    """Returns what all machines must share. Dask pickles its own objects, which ties it to one Python and one Dask."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"Rooflight": version("rooflight"), "Python": python, "Dask": version("distributed")}


def check_versions(of_hub: Mapping[str, str]) -> None:
    if different := {name: own for name, own in versions().items() if of_hub.get(name) != own}:
        raise RooflightError(
            "lab-version",
            "This machine has {own}, and the lab's hub has {theirs}. Install the same versions on both.",
            own=" and ".join(f"{name} {own}" for name, own in different.items()),
            theirs=" and ".join(f"{name} {of_hub.get(name)}" for name in different),
        )
