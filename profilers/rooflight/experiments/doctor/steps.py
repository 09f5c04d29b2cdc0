"""The steps of a checkup: what each measures, which checks it serves, and what a failure of each one spoils."""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx.reference import ReferenceEvaluator

from rooflight.analysis.analyse import analyse
from rooflight.execution.worker.values import load_values
from rooflight.experiments.doctor import checks, models
from rooflight.experiments.doctor.bench import Bench
from rooflight.experiments.doctor.checks import Outcome
from rooflight.measure.profile import record_run

_STREAM_BYTES, _EMULATED_STREAM_BYTES = 96 << 20, 16 << 20  # WebGPU may refuse a buffer over 128 MiB
_CHAIN_OPS = ("MatMul", "Softmax") * 3
_OP_TIMES = "the time, GB/s and verdict of any op"


class Step(NamedTuple):
    title: str
    run: Callable[[Bench], list[Outcome]]
    distrust: dict[str, str]  # by the name of each check, in the order of the outcomes


def _layers(bench: Bench) -> list[Outcome]:
    model = models.layers()
    prepared, run = record_run(bench.context_for(bench.save(model), runs=3), check_outputs=False)
    expected = ReferenceEvaluator(model).run(None, load_values(prepared.feeds))
    reference = dict(zip(prepared.model.graph.outputs, map(np.asarray, expected), strict=True))
    first, (second,) = bench.context.outputs(prepared, runs=2), bench.context.outputs(prepared)
    return [
        checks.outputs_match(reference, first[0]),
        checks.ran_on_the_device(analyse(run)),
        checks.second_start_matches(run, first, second),
    ]


def _waiting(bench: Bench) -> list[Outcome]:
    product = bench.time_product(queued=True)
    assert product.queued_ms is not None
    return [checks.waits(bench.side, product.queued_ms, product.best_ms)]


def _known_ops(bench: Bench) -> list[Outcome]:
    rows = (_EMULATED_STREAM_BYTES if bench.is_emulated else _STREAM_BYTES) // (4 * models.ROW_LENGTH)
    # An op's experiment is remembered by its shape. With a new shape, one unlucky experiment cannot decide every try.
    rows -= 16 * random.randrange(64)
    analysis = bench.profile(models.known_ops(bench.side, rows))
    return [
        checks.time_grows(analysis, bench.side),
        checks.time_matches_loop(analysis, bench.side, bench.time_product().median_ms),
        checks.known_verdicts(analysis),
        checks.under_the_roof(analysis),
    ]


def _chain(bench: Bench) -> list[Outcome]:
    prepared, analysis = bench.record(models.chain(bench.side, _CHAIN_OPS))
    assert analysis.latency.median
    profiled = [result.kernel for result in analysis.kernels if result.counted]
    return [
        checks.adds_up(profiled, analysis.latency.median, "As a profile times them"),
        checks.adds_up(bench.replay_nodes(prepared), analysis.latency.median, "Replayed one by one"),
    ]


STEPS = (
    Step(
        "Outputs",
        _layers,
        {
            "outputs": "a model's outputs, or any error that is measured from them",
            "placement": "that a profile shows this device's own work",
            "second-start": "outputs after a cached start, or that start's time",
        },
    ),
    Step("Waiting", _waiting, {"waiting": "replayed times, ceilings and `rooflight confirm`"}),
    Step(
        "Known ops",
        _known_ops,
        {
            "growth": _OP_TIMES,
            "product-time": _OP_TIMES,
            "verdicts": "verdicts, or the advice that follows from them",
            "roof": "the ceilings, or any % of peak",
        },
    ),
    Step(
        "Unfused chain",
        _chain,
        {
            "profile-sum": "each op's share of the latency, or a predicted gain",
            "replay-sum": "replayed times",
        },
    ),
)
