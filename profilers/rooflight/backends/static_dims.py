"""Fixes a model's dynamic dimensions for a session, on a provider that fuses or takes only static shapes."""

from collections.abc import Iterator
from dataclasses import replace

from rooflight.backends.context import ExecutionContext
from rooflight.backends.provider import STATIC_DIMS
from rooflight.execution.worker.dimensions import named_sizes
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import Diagnostic, diagnostic


def with_static_dims(prepared: PreparedModel, context: ExecutionContext) -> ExecutionContext:
    """Returns the context for sessions of the whole model on its prepared inputs."""
    if context.target.static_dims == "no" or prepared.shared_buffers:  # A shared cache grows after the first run.
        return context
    shapes = {info.name: info.shape for info in prepared.plan.infos}
    declared = {name: prepared.model.graph.value(name).shape or () for name in shapes}
    return context.on(replace(context.target, dim_sizes=named_sizes(declared, shapes)))


def static_dims_warnings(context: ExecutionContext) -> Iterator[Diagnostic]:
    """Says what `with_static_dims` did, given the context that it returned."""
    if not context.target.dim_sizes:
        return
    template = (
        "{provider} compiles a graph whole only for static shapes, so the session was fixed at {sizes}. "
        "Your own needs the same, through add_free_dimension_override_by_name."
    )
    if context.target.static_dims == "preferred":
        template += " If your sizes vary, set " + STATIC_DIMS + "=0 in {--option}."
    sizes = ", ".join(f"{name}={size}" for name, size in context.target.dim_sizes.items())
    yield diagnostic("dimensions-fixed", template, provider=context.provider.title, sizes=sizes)
