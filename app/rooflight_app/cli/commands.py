"""Command classes that add the options which several commands share, so that each is declared once."""

from collections.abc import Callable
from typing import Any

import typer
from msgspec.structs import replace
from typer.core import TyperCommand
from typer.main import get_command

from rooflight.records.spec import RunSpec
from rooflight_app.cli.options import make_spec
from rooflight_app.cli.verbose import Verbose


class Command(TyperCommand):
    """A command that takes `-v`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params = [*self.params, *_options_of(_common_options)]


class MeasuringCommand(Command):
    """A command that also takes the options of `make_spec`, apart from those that it declares itself.

    Its function gets their values from `spec_from`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        own_names = {parameter.name for parameter in self.params}
        self._shared = [option for option in _options_of(make_spec) if option.name not in own_names]
        self.params = [*self._shared, *self.params]

    def invoke(self, context: Any) -> Any:
        context.obj = make_spec(**{option.name: context.params.pop(option.name) for option in self._shared})
        return super().invoke(context)


def spec_from(context: typer.Context, model: str) -> RunSpec:
    """Returns the request to measure `model` with a `MeasuringCommand`'s shared options."""
    spec: RunSpec = context.obj
    return replace(spec, model=model)


def _common_options(verbose: Verbose = False) -> None:
    """Declares the options of every command."""


def _options_of(function: Callable[..., object]) -> list[Any]:
    """Returns the options that Typer makes from a function's parameters."""
    app = typer.Typer(add_completion=False)
    app.command()(function)
    return get_command(app).params
