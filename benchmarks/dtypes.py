"""What every dtype does to every sample, MiniLM and ResNet-50, on ONNX Runtime's CPU provider and on OpenVINO.

    python -m benchmarks.dtypes MODELS_DIR [NAME...]

Everything runs on one thread. Names, such as MiniLM, mobilenet-v2 or int8-race, choose a part of it.
"""

import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from unittest import mock

from msgspec.structs import replace as replace_fields

from benchmarks.common import model_path, print_table
from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.analysis.costs.precision import conversion_step
from rooflight.backends.context import Workload
from rooflight.backends.onnxruntime import profile as ort
from rooflight.backends.openvino import profile as openvino
from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.worker.values import load_values
from rooflight.experiments.compare import ab_benchmark as duel
from rooflight.measure.convert import convert
from rooflight.measure.prepare import Outputs, first_accepted, reference_outputs, workspace
from rooflight.models.dtypes.recipes import RECIPES
from rooflight.models.outputs import compare_outputs
from rooflight.records.run import ModelInfo, Run
from rooflight.records.spec import RunSpec
from rooflight_samples import SAMPLES

PROVIDERS = ("cpu", "openvino")
REAL = ("MiniLM", "ResNet-50")
HEADER = ("provider", "dtype", "outcome", "computes in", "speed-up", "relative error")


def request(name: str) -> RunSpec:
    return RunSpec(f"sample:{name}" if name in SAMPLES else model_path(name), threads=1, runs=2)


def variant(given: Workload, provider_name: str, dtype: str) -> Workload:
    spec, provider = replace_fields(given.spec, provider=provider_name, dtype=dtype), find_provider(provider_name)
    return replace(given, spec=spec, provider=provider, target=provider.configure(spec), checked=True)


def examine(given: Workload, references: list[Outputs], provider: str, dtype: str) -> tuple[Workload | None, list[str]]:
    """The workload, if there is something new to time, and its outcome, computed dtype and error."""
    try:
        work = variant(given, provider, dtype)
        if dtype != "as-is" and not (work := convert(work)).conversion.converted_nodes:
            return None, [f"unchanged: {work.conversion.label}", "", ""]
        seen = (openvino if provider == "openvino" else ort).observe(work)
    except RooflightError as error:
        return None, [f"refused: {' '.join(str(error).split())[:200]}", "", ""]
    flops: Counter[str] = Counter()
    for result in analyse(Run(work.spec, ModelInfo(""), seen.provider, seen.kernels, seen.latencies_ms)).kernels:
        if result.flops and not conversion_step(result.kernel):
            flops[result.compute_dtype] += result.flops
    computed = ", ".join(f"{name} {units.percent(n / flops.total())}" for name, n in flops.most_common(1))
    assert seen.outputs
    accuracy = compare_outputs(references, load_values(seen.outputs))
    relative = accuracy.note if accuracy.relative_l2 is None else units.number(accuracy.relative_l2, 2)
    return work, [work.conversion.label or "as given", computed or "no arithmetic", relative]


def outcomes(name: str) -> Iterator[list[str]]:
    spec, dtypes = request(name), ("as-is", *RECIPES)
    with workspace(spec, Control()) as runner:
        given, references = first_accepted(spec, runner, reference_outputs)
        for provider in PROVIDERS:
            with ThreadPoolExecutor(2) as pool:  # nothing here is timed
                cells = dict(zip(dtypes, pool.map(partial(examine, given, references, provider), dtypes), strict=True))
            speed_ups = one_round({dtype: work for dtype, (work, _) in cells.items() if work})
            for dtype, (_, (outcome, computed, error)) in cells.items():
                yield [provider, dtype, outcome, computed, speed_ups.get(dtype, ""), error]


def one_round(works: dict[str, Workload]) -> dict[str, str]:
    """Each one's speed over the model as given, from two interleaved turns, so only roughly."""
    if "as-is" not in works:
        return {}
    with mock.patch.object(duel, "_TURNS", 2):  # a full race of every cell would take half an hour
        turns = dict(zip(works, duel._round(list(works.values())), strict=True))
    ratios = {dtype: [a / b for a, b in zip(turns["as-is"], own, strict=True)] for dtype, own in turns.items()}
    return {dtype: f"{statistics.median(each):.2f}×" for dtype, each in ratios.items()}


def int8_races() -> Iterator[list[str]]:
    for name in REAL:
        with workspace(spec := request(name), Control()) as runner:
            given = first_accepted(spec, runner, lambda work: None)[0]
            for provider in PROVIDERS:
                sides = [variant(given, provider, "as-is"), convert(variant(given, provider, "int8"))]
                (change,) = duel.race_workloads(sides)
                speed_up = f"{1 / (change.ratio or 1):.2f}× ± {units.percent(change.allowance)}"
                yield [name, provider, units.ms(change.before_ms), units.ms(change.after_ms), speed_up]


if __name__ == "__main__":
    for chosen in sys.argv[2:] or [*REAL, *SAMPLES, "int8-race"]:
        if chosen == "int8-race":
            header = ("model", "provider", "fp32", "int8", "speed-up")
            print_table("int8 against fp32, interleaved on one thread", header, int8_races())
        else:
            print_table(f"Every dtype on {chosen}", HEADER, outcomes(chosen))
