"""A synthetic machine with round figures."""

from rooflight.analysis.analyse import analyse
from rooflight.records.ceilings import Ceilings, MemoryLevel
from tests.runs import synthetic_run

MB = 250_000  # floats
LEVELS = (MemoryLevel("L2", 200, 1_000_000), MemoryLevel("L3", 100, 32_000_000), MemoryLevel("DRAM", 10))
CEILINGS = Ceilings(LEVELS, {"fp32": 100, "int8": 400}, dispatch_ms=0.001)


def analysed(*kernels, **fields):
    """Unless told otherwise, the latency is exactly the kernels' time."""
    latency_ms = sum(kernel.samples_ms[0] for kernel in kernels if kernel.samples_ms)
    return analyse(synthetic_run(kernels, **{"ceilings": CEILINGS, "latencies_ms": (latency_ms,) * 10, **fields}))
