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

from msgspec.structs import replace as replace_fields

from benchmarks.common import model_path, print_table
from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.analysis.costs.precision import conversion_step
from rooflight.backends.observation import observe
from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.worker.values import load_values
from rooflight.experiments.compare.ab_benchmark import ab_benchmark, run_round
from rooflight.measure.convert import convert
from rooflight.measure.prepare import find_inputs, open_context
from rooflight.models.dtypes.recipes import RECIPES
from rooflight.models.outputs import output_differences, summarise_differences
from rooflight.records.run import ModelInfo, Run
from rooflight.records.spec import RunSpec
from rooflight_samples import SAMPLES

PROVIDERS = ("cpu", "openvino")
REAL = ("MiniLM", "ResNet-50")
HEADER = ("provider", "dtype", "outcome", "computes in", "speed-up", "relative error")


def request(name: str) -> RunSpec:
    return RunSpec(f"sample:{name}" if name in SAMPLES else model_path(name), threads=1, runs=2)


def on_provider(context, name):
    spec, provider = replace_fields(context.spec, provider=name), find_provider(name)
    return replace(context, spec=spec, provider=provider, target=provider.configure(spec))


def examine(given, context, references, dtype):
    """Gives the session to time, if there is something new, and its outcome, computed dtype and error."""
    try:
        prepared = given if dtype == "as-is" else convert(given, context, dtype)
        if dtype != "as-is" and not prepared.conversion.converted_nodes:
            return None, [f"unchanged: {prepared.conversion.label}", "", ""]
        seen = observe(prepared, context, keep_outputs=True)
    except RooflightError as error:
        return None, [f"refused: {' '.join(str(error).split())[:200]}", "", ""]
    flops: Counter[str] = Counter()
    for result in analyse(Run(context.spec, ModelInfo(""), seen.provider, seen.kernels, seen.latencies_ms)).kernels:
        if result.flops and not conversion_step(result.kernel):
            flops[result.compute_dtype] += result.flops
    computed = ", ".join(f"{name} {units.percent(n / flops.total())}" for name, n in flops.most_common(1))
    assert seen.outputs
    accuracy = summarise_differences(output_differences(references, load_values(seen.outputs)))
    relative = accuracy.note if accuracy.relative_l2 is None else units.number(accuracy.relative_l2, 2)
    return context.session_for(prepared), [
        prepared.conversion.label or "as given",
        computed or "no arithmetic",
        relative,
    ]


def outcomes(name: str) -> Iterator[list[str]]:
    spec, dtypes = request(name), ("as-is", *RECIPES)
    with open_context(spec, Control()) as base:
        given, references = find_inputs(base, lambda prepared: base.outputs(prepared, 2))
        for provider in PROVIDERS:
            context = on_provider(base, provider)
            with ThreadPoolExecutor(2) as pool:  # nothing here is timed
                cells = dict(zip(dtypes, pool.map(partial(examine, given, context, references), dtypes), strict=True))
            speed_ups = one_round({dtype: session for dtype, (session, _) in cells.items() if session}, base.executor)
            for dtype, (_, (outcome, computed, error)) in cells.items():
                yield [provider, dtype, outcome, computed, speed_ups.get(dtype, ""), error]


def one_round(sessions, executor) -> dict[str, str]:
    """Gives each one's speed over the model as given, roughly: a full benchmark of every cell takes half an hour."""
    if "as-is" not in sessions:
        return {}
    turns = dict(zip(sessions, run_round(list(sessions.values()), executor, turns=2), strict=True))
    ratios = {dtype: [a / b for a, b in zip(turns["as-is"], own, strict=True)] for dtype, own in turns.items()}
    return {dtype: f"{statistics.median(each):.2f}×" for dtype, each in ratios.items()}


def int8_races() -> Iterator[list[str]]:
    for name in REAL:
        with open_context(request(name), Control()) as base:
            given = find_inputs(base, lambda prepared: None)[0]
            for provider in PROVIDERS:
                context = on_provider(base, provider)
                sides = [context.session_for(each) for each in (given, convert(given, context, "int8"))]
                (change,) = ab_benchmark(sides, context.executor)
                speed_up = f"{1 / (change.ratio or 1):.2f}× ± {units.percent(change.allowance)}"
                yield [name, provider, units.ms(change.before_ms), units.ms(change.after_ms), speed_up]


if __name__ == "__main__":
    for chosen in sys.argv[2:] or [*REAL, *SAMPLES, "int8-race"]:
        if chosen == "int8-race":
            header = ("model", "provider", "fp32", "int8", "speed-up")
            print_table("int8 against fp32, interleaved on one thread", header, int8_races())
        else:
            print_table(f"Every dtype on {chosen}", HEADER, outcomes(chosen))
