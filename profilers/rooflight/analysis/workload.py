"""What a run's kernels do and where they come from. That is most of the analysis, and no verdict enters into it."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rooflight.analysis.attribution import attribute_kernels
from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.cost import Cost
from rooflight.analysis.costs.rules import cost_of
from rooflight.analysis.labels import labels_of
from rooflight.analysis.layer_operands import with_layer_operands
from rooflight.analysis.levels import Levels, levels_of
from rooflight.analysis.modules import Origin, origins_of
from rooflight.analysis.pattern_members import pattern_of_each
from rooflight.analysis.patterns.find import find_patterns
from rooflight.analysis.patterns.match import Match
from rooflight.records.ceilings import Ceilings
from rooflight.records.kernel import Kernel
from rooflight.records.run import Run


@dataclass(frozen=True)
class Workload:
    """Every sequence but `matches` has one entry for each kernel."""

    basis: Run  # all that it was worked out from
    kernels: tuple[Kernel, ...]  # with their source nodes
    matches: Sequence[Match]
    patterns: Sequence[Match | None]
    costs: Sequence[Cost]
    levels: Sequence[Levels]
    origins: Sequence[Origin]
    labels: Sequence[str]


_latest: Workload | None = None


def workload_of(run: Run) -> Workload:
    """Keeps its latest result, as a new run is judged again when it has gained its experiments and more ceilings."""
    global _latest
    # These fields are taken out before the work is done, so the result cannot depend on them.
    ceilings = Ceilings(levels=run.ceilings.levels)
    basis = replace(run, ceilings=ceilings, experiments=(), warnings=(), label="", other_phase=None)
    workload = _latest
    if workload is None or workload.basis != basis:
        workload = _latest = _work_out(basis)
    return workload


def _work_out(basis: Run) -> Workload:
    kernels = with_layer_operands(attribute_kernels(basis), Context(basis))
    context = Context(replace(basis, kernels=kernels))
    matches = find_patterns(basis.graph)
    costs = [cost_of(kernel, context) for kernel in kernels]
    origins = origins_of(kernels, context)
    return Workload(
        basis,
        kernels,
        matches,
        pattern_of_each(kernels, matches, context),
        costs,
        levels_of(kernels, costs, basis.ceilings, context.outputs),
        origins,
        labels_of(kernels, origins),
    )
