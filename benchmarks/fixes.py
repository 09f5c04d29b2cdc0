"""What `rooflight fix` gains on real models: `python -m benchmarks.fixes MODELS_DIR [rotary|budget]`."""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from benchmarks.common import model_path, print_table
from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.analysis.patterns.find import find_patterns
from rooflight.execution.control import Control
from rooflight.experiments.fix.trial import try_fixes
from rooflight.experiments.profile import measure
from rooflight.models.file import open_model
from rooflight.records.spec import RunSpec
from rooflight.store.home import scratch

PAIRS = 3
BUDGET = 0.3


def rotary_ms(spec: RunSpec, added: set[str]) -> float:
    """The time of the rotary embeddings, and of every other node that the fix added to feed them."""
    kernels = analyse(measure(spec, Control())).kernels
    counted = (k for k in kernels if k.pattern == "rotary_embedding" or added.intersection(k.kernel.source_nodes))
    return sum(kernel.time_ms or 0 for kernel in counted)


def rotary_rows(out: Path) -> Iterator[tuple[str, str, str]]:
    spec = RunSpec(model_path("SmolLM2 torch"), phase="prefill", tokens=512, runs=8)
    report = try_fixes(spec, out, ("fuse-rotary",), None, Control())
    if not report.kept:
        sys.exit(report.attempts[0].reason)
    before, after = (open_model(path).graph for path in (spec.model, out))
    forms = [match.form for match in find_patterns(after) if match.kind == "rotary_embedding"]
    yield "fused / left decomposed", f"{forms.count('fused')} / {forms.count('decomposed')}", "60 / 0"
    yield "relative L2, worst of logits and caches", units.number(report.output_error, 2), "1e-4 or less"
    added = after.by_name.keys() - before.by_name.keys()
    pairs = [(rotary_ms(spec, set()), rotary_ms(replace(spec, model=str(out)), added)) for _ in range(PAIRS)]
    yield "rotary time, each pair of profiles", "; ".join(f"{units.ms(a)} to {units.ms(b)}" for a, b in pairs), ""
    yield "its fall, median of the pairs", f"{statistics.median(a / b for a, b in pairs):.2f} times", "3 times or more"
    yield "predicted gain", units.ms(report.kept[0].predicted_ms), ""
    yield "latency, interleaved", str(report.gain), ""


def budget_rows(out: Path) -> Iterator[tuple[str, ...]]:
    for name in ("MiniLM", "ResNet-50"):
        began = time.monotonic()
        report = try_fixes(RunSpec(model_path(name)), out, (), BUDGET, Control())
        kept = "; ".join(f"{attempt.id} ({attempt.change.partition(':')[0]})" for attempt in report.kept)
        predicted = "; ".join(units.ms(attempt.predicted_ms) for attempt in report.kept)
        figures = str(report.gain or ""), predicted, units.number(report.output_error, 2)
        yield name, kept or "nothing", *figures, f"{time.monotonic() - began:.0f} s"


def main() -> None:
    parts = sys.argv[2:] or ["rotary", "budget"]
    with scratch() as folder:
        if "rotary" in parts:
            title = "fuse-rotary on SmolLM2's torch export, 512-token prefill"
            print_table(title, ("", "measured", "target"), rotary_rows(folder / "rotary.onnx"))
        if "budget" in parts:
            title = f"fix with an error budget of {BUDGET}, unaided (target: 1.4 times the speed)"
            header = ("model", "kept", "latency, interleaved", "predicted gain", "output error", "the trial took")
            print_table(title, header, budget_rows(folder / "budget.onnx"))


if __name__ == "__main__":
    main()
