"""Whether the verdicts are true: `python -m benchmarks.verdicts MODELS_DIR [TABLE...]`."""

import statistics
import sys
import time
from collections import Counter

import numpy as np
import onnx

import rooflight
from benchmarks import one_op
from benchmarks.common import model_path, print_table
from rooflight.experiments import profile
from rooflight.store import cache
from rooflight.store.home import scratch

ROWS = {"64 MB": 16384, "4 MB": 1024}  # of each input
REAL = ("MiniLM", "ResNet-50", "Piper", "ViT", "SmolLM2 torch", "SmolLM2 genai", "SmolLM2 dynamo")
PROFILES = 10


def label(row):
    return "slow kernel" if row["slow_kernel"] else row["bound"]


def forget_experiments():
    for path in (cache.root() / "experiments").glob("*/value.json"):
        path.unlink()


def one_op_models():
    forget_experiments()
    agreed = Counter()
    for size, rows in ROWS.items():
        for name in one_op.BODIES:
            ratio, speedup, truth = one_op.settle(name, rows)
            with scratch() as folder:
                onnx.save(model := one_op.build(name, rows), folder / "op.onnx")
                np.savez(folder / "inputs.npz", **one_op.feeds(model))
                report = rooflight.profile(folder / "op.onnx", inputs=folder / "inputs.npz", runs=3, progress=False)
            kernel = max(report.to_dict()["kernels"], key=lambda row: row["time_ms"])
            outcome = "" if not truth else "yes" if kernel["bound"] == truth else "NO"
            agreed[outcome] += 1
            verdict = f"{label(kernel)}, {kernel['evidence']}"
            yield name, size, f"{ratio:.1f}", f"{speedup:.1f}", truth or "not settled", verdict, outcome
    settled = agreed["yes"] + agreed["NO"]
    yield "all", "", "", "", f"{settled} of {agreed.total()}", "", f"{agreed['yes']} ({agreed['yes'] / settled:.0%})"


def real_models():
    experiments_s, run_experiments = [], profile.run_experiments

    def timed(*arguments):
        began = time.perf_counter()
        experiments = run_experiments(*arguments)
        experiments_s.append(time.perf_counter() - began)
        return experiments

    profile.run_experiments = timed
    for name in REAL:
        forget_experiments()
        report = [rooflight.profile(model_path(name), runs=10, progress=False) for _ in range(2)][-1].to_dict()
        total_ms = sum(kernel["time_ms"] for kernel in report["kernels"])
        bound = [kernel for kernel in report["kernels"] if kernel["bound"] == "bandwidth" and kernel["gbps"]]
        bound_ms = sum(kernel["time_ms"] for kernel in bound)
        crawling_ms = sum(kernel["time_ms"] for kernel in bound if kernel["gbps"] < report["ceilings"]["dram_gbps"] / 6)
        slow_ms = sum(kernel["time_ms"] for kernel in report["kernels"] if kernel["slow_kernel"])
        shares = bound_ms / total_ms, crawling_ms / (bound_ms or 1), slow_ms / total_ms
        yield name, *(f"{share:.1%}" for share in shares), *(f"{seconds:.2f} s" for seconds in experiments_s[-2:])
    profile.run_experiments = run_experiments


def rotary():
    for sample in ("rope-fused", "rope-decomposed"):
        verdicts, supported, ratios = Counter(), 0, []
        for _ in range(PROFILES):
            forget_experiments()  # so that each profile is independent of the others
            report = rooflight.profile(f"sample:{sample}", progress=False)
            verdicts[label(report.to_dict()["patterns"][0])] += 1
            found = rooflight.confirm(report, pattern="rotary_embedding", progress=False)
            supported += found.supports_verdict is True
            ratios += [trial.ratio for trial in found.trials if trial.condition == found.deciding]
        counts = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.items())
        yield sample, counts, supported, f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


TABLES = {
    one_op_models: (
        "One-op models",
        ("op", "input", "over an Add", "speed-up in cache", "its limit", "Rooflight", "agree"),
    ),
    real_models: (
        "Real models",
        (
            "model",
            "bandwidth-bound",
            "of that, under 1/6 of DRAM's rate",
            "slow kernels",
            "experiments, first",
            "second",
        ),
    ),
    rotary: (f"Rotary samples, {PROFILES} profiles each", ("sample", "verdicts", "confirmed", "over a plain copy")),
}

if __name__ == "__main__":
    for rows, (title, header) in TABLES.items():
        if rows.__name__ in sys.argv[2:] or not sys.argv[2:]:
            print_table(title, header, rows())
