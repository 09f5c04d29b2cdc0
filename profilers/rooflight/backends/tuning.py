"""The settings of a runtime that may make a model faster. Each backend's `tuning` module provides them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol

from msgspec.structs import replace

from rooflight.execution.worker.target import Target
from rooflight.records.spec import Optimization, RunSpec


@dataclass(frozen=True)
class Tweak:
    """One change of settings, in the terms of a request."""

    name: str
    threads: int | None = None
    optimization: Optimization | None = None
    options: dict[str, str] = field(default_factory=dict)

    def applied_to(self, spec: RunSpec) -> RunSpec:
        return replace(
            spec,
            threads=self.threads or spec.threads,
            optimization=self.optimization or spec.optimization,
            options=spec.options | self.options,
        )


class Tuning(Protocol):
    def tweaks(self, target: Target, ops: Collection[str]) -> list[Tweak]:
        """Lists what is worth trying, besides thread counts, for a model with these op types."""

    def load_code(self, target: Target) -> str:
        """Returns Python that loads the file at `model_path` as the target says, with the runtime alone."""


def tuning_for(target: Target) -> Tuning:
    tuning: Tuning = import_module(f"rooflight.backends.{target.runtime}.tuning")
    return tuning
