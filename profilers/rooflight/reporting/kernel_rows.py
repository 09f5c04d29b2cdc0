"""Defines the kernel row from which the JSON report, the DataFrame, the CSV and the Chrome trace are all built."""

from typing import TypedDict

from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.graph import Frame
from rooflight.records.kernel import Kernel, Tensor

Shapes = list[list[int] | None]  # one for each operand; None for one that is omitted or of unknown shape


class SourceLine(TypedDict):
    file: str
    line: int
    code: str


class KernelRow(TypedDict):
    """One kernel's figures per inference; None is unknown. The keys and their order are public, so only add to them."""

    name: str
    op: str
    source_nodes: list[str]
    provider: str
    compute_dtype: str
    timing: str
    time_ms: float | None
    bytes: int | None
    flops: int | None
    gbps: float | None
    bound: str
    efficiency: float | None
    pattern: str | None
    share: float | None
    gflops: float | None
    level: str | None
    stored_dtype: str | None
    module: str
    spread_ms: float | None
    unresolved: bool
    calls: float
    added: str | None
    partition: str | None
    note: str | None
    slow_kernel: bool
    evidence: str
    executed_flops: int | None
    label: str
    module_class: str | None
    source: SourceLine | None
    input_shapes: Shapes
    output_shapes: Shapes


def kernel_rows(analysis: Analysis) -> list[KernelRow]:
    """Returns the kernels in execution order. Their times add up to the run's kernel time."""
    return [kernel_row(analysis, result) for result in analysis.kernels if result.counted]


def partition_rows(analysis: Analysis) -> list[KernelRow]:
    """Returns the partitions that `kernel_rows` leaves out because it lists their members instead."""
    return [kernel_row(analysis, result) for result in analysis.kernels if not result.counted]


def kernel_row(analysis: Analysis, result: KernelResult) -> KernelRow:
    kernel = result.kernel
    return KernelRow(
        name=kernel.name,
        op=kernel.op,
        source_nodes=list(kernel.source_nodes),
        provider=kernel.provider,
        compute_dtype=result.compute_dtype,
        timing=kernel.timing,
        time_ms=result.time_ms,
        bytes=result.bytes,
        flops=result.flops,
        gbps=result.gbps,
        bound=result.verdict.bound,
        efficiency=result.verdict.efficiency,
        pattern=result.pattern,
        share=analysis.share(result.time_ms) if result.counted else None,
        gflops=result.gflops,
        level=result.verdict.limits.level,
        stored_dtype=result.stored_dtype,
        module=result.module,
        spread_ms=result.spread_ms,
        unresolved=result.unresolved,
        calls=kernel.calls,
        added=kernel.added,
        partition=partition_label(kernel),
        note=kernel.note,
        slow_kernel=result.verdict.slow_kernel,
        evidence=result.verdict.evidence,
        executed_flops=result.executed_flops,
        label=result.label,
        module_class=result.module_class or None,
        source=source_line(result.source) if result.source else None,
        input_shapes=_shapes(kernel.inputs),
        output_shapes=_shapes(kernel.outputs),
    )


def source_line(frame: Frame) -> SourceLine:
    return SourceLine(file=frame.file, line=frame.line, code=frame.code)


def _shapes(tensors: tuple[Tensor | None, ...]) -> Shapes:
    return [list(tensor.shape) if tensor and tensor.shape is not None else None for tensor in tensors]


def partition_label(kernel: Kernel) -> str | None:
    """Names the kernel's partition, or the candidates ("P0 or P1") when it is not known which one holds it."""
    return " or ".join(kernel.partitions) or None
