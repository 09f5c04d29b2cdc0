"""The request. The browser, the command line and a notebook all build one."""

from typing import Literal

import msgspec

from rooflight.records.base import Record

DTYPES = ("as-is", "fp32", "fp16", "bf16", "fp8", "fp8-e5m2", "int8", "int8-dynamic", "int4")
Phase = Literal["prefill", "decode"]
MetricName = Literal["l2", "cosine", "top1", "kl"]
Optimization = Literal["none", "basic", "extended", "all"]


class RunSpec(Record, frozen=True):
    model: str  # a file, a folder or zip that holds one model, or sample:NAME
    provider: str = "cpu"
    dtype: str = "as-is"

    dims: dict[str, int] = msgspec.field(default_factory=dict)
    shapes: dict[str, tuple[int, ...]] = msgspec.field(default_factory=dict)
    inputs: tuple[str, ...] = ()  # each FILE or NAME=FILE (.npz, .npy or .pb), or a folder or zip of .npz samples
    phase: Phase | None = None
    tokens: int | None = None
    share_kv: bool = False  # bind each past and present tensor to one buffer
    seed: int = 0
    metric: MetricName = "l2"  # how outputs are compared

    device: str | None = None
    options: dict[str, str] = msgspec.field(default_factory=dict)
    optimization: Optimization = "all"
    python: str | None = None
    custom_ops: tuple[str, ...] = ()
    threads: int | None = None
    on: str | None = None  # the lab's member that measures; a sweep or a race may name several, with commas

    runs: int | None = None
    interval_ms: float | None = None  # from the start of one call to the start of the next; by default, no pause
    timeout_s: float | None = None
    memory_limit_gb: float | None = None

    # The user's own ceilings, which replace the measured ones.
    dram_gbps: float | None = None
    gflops: float | None = None
