"""What the experiment finds for a large Add, MatMul and Tan, and for both forms of rotary embedding."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import print_table
from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.execution.control import Control
from rooflight.experiments.confirm.confirm import confirm
from rooflight.experiments.profile import measure
from rooflight.measure.ceilings.probes import chain
from rooflight.records.spec import RunSpec

OPS = {
    "Add, 4096×4096": chain("Add", 1, [4096, 4096], [4096, 4096]),
    "MatMul, 2048×2048": chain("MatMul", 1, [2048, 2048], [2048, 2048]),
    "Tan, 2048×2048": chain("Tan", 1, [2048, 2048]),
}


def specs(folder: Path) -> Iterator[tuple[str, RunSpec]]:
    for index, (name, proto) in enumerate(OPS.items()):
        (path := folder / f"{index}.onnx").write_bytes(proto.SerializeToString())
        yield name, RunSpec(str(path), runs=5)
    for form in ("fused", "decomposed"):
        for tokens in (64, 2048):
            spec = RunSpec(f"sample:rope-{form}", dims={"sequence_length": tokens}, runs=5)
            yield f"Rotary embedding, {form}, {tokens} tokens", spec


def row(name: str, spec: RunSpec) -> tuple[str, ...]:
    analysis = analyse(measure(spec, Control()))
    chosen = analysis.patterns[0].total.kernels if analysis.patterns else (0,)
    found = confirm(analysis, chosen, Control())
    ratios = (units.number(trial.ratio) + " *" * (trial.condition == found.deciding) for trial in found.trials)
    return name, units.size(found.bytes), found.bound, *ratios, "yes" if found.confirmed else "no"


if __name__ == "__main__":
    header = ("subject", "bytes", "verdict", "time over a copy's, warm", "out of cache", "bandwidth confirmed")
    with tempfile.TemporaryDirectory() as scratch:
        rows = (row(name, spec) for name, spec in specs(Path(scratch)))
        print_table("Verdicts by experiment, on the CPU provider (* as in the model)", header, rows)
