"""Whether the figures are true: `python -m benchmarks.accuracy MODELS_DIR`. It needs a C compiler, for roof.c."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import onnxruntime

from benchmarks.common import MODELS, model_path, print_table
from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.records.spec import RunSpec
from rooflight.store import cache
from rooflight.store.home import scratch

TIMED = ("MiniLM", "ResNet-50", "Piper", "SmolLM2 torch", "SmolLM2 genai")
REPEATS = 5


def profiled(name: str, provider: str = "cpu", **settings) -> Analysis:
    return analyse(measure(RunSpec(model_path(name), provider, **settings), Control()))


def ceilings():
    with scratch() as folder:
        source = Path(__file__).with_name("roof.c")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp"]
        subprocess.run(["cc", *flags, source, "-o", folder / "roof"], check=True)
        for provider in ("cpu", "openvino"):
            read, add, gflops = map(float, subprocess.check_output([folder / "roof", str(1 << 30)]).split())
            for path in (cache.root() / "ceilings").glob("*/value.json"):
                path.unlink()
            stages = []
            control = Control(lambda stage, _, stages=stages: stages.append((stage, time.perf_counter())))
            ours = measure(RunSpec(model_path("MiniLM"), provider, runs=2), control).ceilings
            first = next(index for index, (stage, _) in enumerate(stages) if "ceilings" in stage)
            seconds = time.perf_counter() - stages[first - 1][1]
            pairs = ((ours.dram_gbps, max(read, add)), (ours.gflops["fp32"], gflops))
            yield provider, *(f"{a:.0f} / {b:.0f} = {a / b:.0%}" for a, b in pairs), f"{seconds:.1f} s"


def coverage():
    for name in MODELS:
        for provider in ("cpu", "openvino"):
            try:
                analysis = profiled(name, provider)
            except RooflightError as error:
                yield name, provider, f"refused: {str(error)[:60]}", "", "", ""
                continue
            above_ms = sum(k.time_ms for k in analysis.kernels if (k.verdict.efficiency or 0) > 1.1)
            shares = analysis.costed_share, analysis.traced_share, above_ms / analysis.kernel_ms
            yield name, provider, len(analysis.kernels), *(f"{share:.1%}" for share in shares)


def known_work():
    genai = profiled("SmolLM2 genai", phase="decode", tokens=512)
    for op, truth in (("MatMul", "539 MB"), ("Gather", "under 10 kB")):
        moved = sum(k.bytes for k in genai.kernels if k.kernel.op.endswith(op))
        yield f"SmolLM2 genai, decode after 512: {op} bytes", units.size(moved), truth
    for name, truth in (("ResNet-50", "8.2 GFLOP"), ("MiniLM", "2.87 GFLOP and a few percent")):
        for provider in ("cpu", "openvino"):
            flops = sum(k.flops or 0 for k in profiled(name, provider, runs=3).kernels)
            yield f"{name} on {provider}: FLOPs", units.flops(flops), truth


def bare_loop_ms(name: str, runs: int) -> float:
    path = model_path(name)
    feeds = next(plan_inputs(open_model(path), RunSpec(path))).feeds(0)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    times_ms = []
    for _ in range(5 + runs):
        began = time.perf_counter()
        session.run(None, feeds)
        times_ms.append((time.perf_counter() - began) * 1000)
    return statistics.median(times_ms[5:])


def times():
    for name in TIMED:
        sums, latencies = [], []
        for _ in range(REPEATS):
            analysis = profiled(name)
            sums.append(analysis.kernel_ms / analysis.latency.median)
            latencies.append(analysis.latency.median / bare_loop_ms(name, len(analysis.run.latencies_ms)))
        yield name, *(f"{statistics.median(r):.2f} ({min(r):.2f} to {max(r):.2f})" for r in (sums, latencies))


def rotary():
    phases = [(name, {"phase": p, "tokens": 512}) for name in TIMED[3:] for p in ("prefill", "decode")]
    for name, settings in (*phases, ("Piper", {})):
        found = [p for p in profiled(name, runs=3, **settings).patterns if p.kind == "rotary_embedding"]
        told = (
            f"{len(p.matches)} {p.form}: {units.ms(p.total.time_ms)}, {units.percent(p.total.share)} of the time, "
            f"limit {p.total.verdict.bound}"
            for p in found
        )
        yield name, settings.get("phase", ""), "; ".join(told) or "none"


TABLES = {
    ceilings: ("Ceilings against roof.c", ("provider", "DRAM GB/s", "fp32 GFLOP/s", "time to measure")),
    coverage: ("Coverage, with no flags", ("model", "provider", "kernels", "costed", "traced", "over 110% of peak")),
    known_work: ("Known work", ("case", "Rooflight", "truth")),
    times: (f"Times: median (range) of {REPEATS}", ("model", "kernel sum / latency", "latency / bare loop")),
    rotary: ("Rotary embedding, at 512 tokens", ("model", "phase", "found")),
}

if __name__ == "__main__":
    for rows, (title, header) in TABLES.items():
        if rows.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print_table(title, header, rows())
