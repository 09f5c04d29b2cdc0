"""WebGPU: ops replayed alone, against the device timestamps of the same wheel, on MiniLM.

It installs onnxruntime-webgpu into a home of its own. Without a GPU, point VK_DRIVER_FILES at a software driver.
"""

import os
import statistics
import tempfile

from benchmarks.common import model_path, print_table
from rooflight import units
from rooflight.backends.install import install
from rooflight.execution.control import Control
from rooflight.measure.device import list_ops
from rooflight.measure.prepare import open_context, prepare
from rooflight.measure.replay.isolated import replay, signature
from rooflight.records.kernel import Kernel
from rooflight.records.spec import RunSpec

SHARE, AIM, ROUNDS = 0.8, 0.25, 3


def heaviest(kernels: list[Kernel]) -> tuple[list[list[Kernel]], float]:
    """The groups of like kernels that hold SHARE of the device's time, and that time."""
    alike: dict[str, list[Kernel]] = {}
    for kernel in kernels:
        if kernel.timing == "device":
            alike.setdefault(signature(kernel), []).append(kernel)
    groups = sorted(alike.values(), key=time_ms, reverse=True)
    total_ms = sum(map(time_ms, groups))
    count = next(n for n in range(1, len(groups) + 1) if sum(map(time_ms, groups[:n])) >= SHARE * total_ms)
    return groups[:count], total_ms


def time_ms(kernels: list[Kernel]) -> float:
    return sum(statistics.median(kernel.samples_ms) for kernel in kernels)


def main() -> None:
    install("webgpu", Control(), "onnxruntime-webgpu")
    pairs_ms: dict[str, list[tuple[float, float]]] = {}
    with open_context(RunSpec(model_path("MiniLM"), "webgpu", runs=5), Control()) as context:
        prepared = prepare(context)
        groups, total_ms = [], 0.0
        for _ in range(ROUNDS):  # in turn, so that drift falls on both alike
            listing = list_ops(prepared, context)
            if not groups:
                groups, total_ms = heaviest(listing.kernels)
            stamped = {kernel.name: kernel for kernel in listing.kernels}
            alone = replay(prepared, context, listing, [stamped[group[0].name] for group in groups])
            for group, kernel in zip(groups, alone, strict=True):
                device_ms = time_ms([stamped[each.name] for each in group]) / len(group)
                pairs_ms.setdefault(kernel.name, []).append((device_ms, time_ms([kernel])))
    rows = []
    for group in groups:
        first, pairs = group[0], pairs_ms[group[0].name]
        shapes = " · ".join("×".join(map(str, tensor.shape or ())) for tensor in first.inputs if tensor)
        ratio = statistics.median(alone_ms / device_ms for device_ms, alone_ms in pairs)
        times = (units.ms(statistics.median(each)) for each in zip(*pairs, strict=True))
        share, within = units.percent(time_ms(group) / total_ms), "yes" if abs(ratio - 1) <= AIM else "no"
        rows.append((f"{first.op} {shapes}", len(group), share, *times, f"{ratio:.2f}", within))
    header = ("op", "kernels", "share", "device timestamps", "replayed", "ratio", f"within {AIM:.0%}")
    print_table(f"Replay against device timestamps: MiniLM on WebGPU, ops with {SHARE:.0%} of the time", header, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["ROOFLIGHT_HOME"] = home
        main()
