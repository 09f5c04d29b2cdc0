"""Measures the doctor's models on one device, through the same code as any profile."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import onnx
from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.analysis.results import Analysis
from rooflight.backends.caveats import EMULATED
from rooflight.backends.context import ExecutionContext
from rooflight.execution.worker.waited_loop import LoopTimes, TimeLoops
from rooflight.experiments.doctor import models
from rooflight.experiments.profile import measure_in
from rooflight.measure.ceilings.measure import forget_ceilings
from rooflight.measure.prepare import find_inputs
from rooflight.measure.profile import record_run
from rooflight.measure.replay.isolated import Listing, replay
from rooflight.models.extraction import SubgraphExtractor
from rooflight.models.prepared import PreparedModel
from rooflight.models.subgraphs import Subgraph
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import ProviderInfo

_MIN_SIDE, _MAX_SIDE = 256, 4096
_MIN_PRODUCT_MS = 4.0  # far above the cost of a call, even at half the side
_EXTRA_PRODUCTS = 3
_LOOP_S = 0.4


class ProductTime(NamedTuple):
    """What one more product adds to a call that returns its outputs. The copies and the call's own cost cancel."""

    median_ms: float
    best_ms: float
    queued_ms: float | None  # the best time of the same product, pinned and queued


class Bench:
    """Holds the device's context, and notes whether other programs disturbed a measurement."""

    def __init__(self, context: ExecutionContext, provider: ProviderInfo) -> None:
        self._whole_context = self.context = context
        self.provider = provider
        self.was_disturbed = False
        self._has_busy_ceilings = False

    def begin(self, step: str) -> None:
        """Starts a step, which nothing has disturbed yet."""
        self.context, self.was_disturbed = self._whole_context.within(step), False

    @property
    def is_emulated(self) -> bool:
        return not self.context.target.on_cpu and not EMULATED.isdisjoint(self.provider.caveats)

    @cached_property
    def side(self) -> int:
        """The side of a square product that takes this device a few milliseconds."""
        side = _MIN_SIDE
        while side < _MAX_SIDE:
            product_ms = min(self._time_loops([self._products(side, 1)], None, 0.05).waited_ms[0])
            if product_ms >= _MIN_PRODUCT_MS:
                break
            doublings = max(1, math.floor(math.log(_MIN_PRODUCT_MS / max(product_ms, 1e-3), 8)))
            side = min(side << doublings, _MAX_SIDE)
        return side

    def time_product(self, queued: bool = False) -> ProductTime:
        chains = [self._products(self.side, count) for count in (1, 1 + _EXTRA_PRODUCTS)]
        times = self._time_loops(chains, models.product(self.side) if queued else None, _LOOP_S)
        short_ms, long_ms = times.waited_ms
        return ProductTime(
            (statistics.median(long_ms) - statistics.median(short_ms)) / _EXTRA_PRODUCTS,
            (min(long_ms) - min(short_ms)) / _EXTRA_PRODUCTS,
            times.queued_ms,
        )

    def save(self, model: onnx.ModelProto) -> Path:
        path = self.context.new_folder() / "check.onnx"
        onnx.save(model, path)
        return path

    def context_for(self, model: Path, runs: int | None = None) -> ExecutionContext:
        return dataclasses.replace(self.context, spec=replace(self.context.spec, model=str(model), runs=runs))

    def record(self, model: onnx.ModelProto) -> tuple[PreparedModel, Analysis]:
        """Makes a profile without ceilings."""
        prepared, run = record_run(self._without_compile_cache(model), check_outputs=False)
        self.was_disturbed |= run.was_disturbed
        return prepared, analyse(run)

    def profile(self, model: onnx.ModelProto) -> Analysis:
        """Makes a whole profile, with the ceilings that any other profile on this device gets."""
        context = self._without_compile_cache(model)
        if self._has_busy_ceilings:
            forget_ceilings(context, self.provider)
        run = measure_in(context)
        self._has_busy_ceilings = any(warning.code == "ceilings-busy" for warning in run.warnings)
        self.was_disturbed |= run.was_disturbed or self._has_busy_ceilings
        return analyse(run)

    def replay_nodes(self, prepared: PreparedModel) -> list[Kernel]:
        """Replays each node of the model alone."""
        graph = prepared.model.graph

        def tensors(names: Sequence[str]) -> tuple[Tensor, ...]:
            values = zip(names, map(graph.value, names), strict=True)
            return tuple(
                Tensor(name, v.dtype, tuple(int(dim or 0) for dim in v.shape or ()), v.constant) for name, v in values
            )

        kernels = [
            Kernel(
                node.name,
                node.op,
                self.provider.used,
                "host",
                (),
                inputs=tensors(node.inputs),
                outputs=tensors(node.outputs),
            )
            for node in graph.nodes
        ]
        extractor = SubgraphExtractor(prepared.model.proto, prepared.model.folder)
        return replay(prepared, self.context, Listing(kernels, extractor, extractor), kernels)

    def _products(self, side: int, count: int) -> PreparedModel:
        path = self.save(models.chain(side, ["MatMul"] * count))
        return find_inputs(self.context_for(path), lambda prepared: None)[0]

    def _without_compile_cache(self, model: onnx.ModelProto) -> ExecutionContext:
        """One check tries the cache. For the others, it would only mean two more compilations."""
        provider = dataclasses.replace(self.context.provider, with_cache=None)
        return dataclasses.replace(self.context_for(self.save(model)), provider=provider)

    def _time_loops(self, waited: Sequence[PreparedModel], queued: onnx.ModelProto | None, seconds: float) -> LoopTimes:
        context = self.context.on(self.context.unoptimized_target())
        saved = Subgraph(queued, Path(), {}).save(context.new_folder(), "product") if queued else None
        reply = context.run(TimeLoops(list(map(context.session_for, waited)), saved, context.target, seconds))
        self.was_disturbed |= reply.machine_was_busy
        return reply.result
