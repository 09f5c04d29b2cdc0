"""The result of profiling a model, in the same form for every backend."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from rooflight.backends.context import ExecutionContext
from rooflight.execution.executor import Reply
from rooflight.execution.worker.memory_use import FirstRun
from rooflight.execution.worker.session import SessionInfo
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.memory import Arena, Memory
from rooflight.records.run import ProviderInfo, Startup


@dataclass(frozen=True)
class Observation:
    provider: ProviderInfo
    latencies_ms: tuple[float, ...]
    kernels: tuple[Kernel, ...]
    startup: Startup
    peak_memory_bytes: int
    memory: Memory
    outputs: Path | None  # only if they were asked for
    warnings: tuple[Diagnostic, ...] = ()
    model_tensors: tuple[Tensor, ...] = ()  # only if the kernels lack operands


def observe(prepared: PreparedModel, context: ExecutionContext, keep_outputs: bool = False) -> Observation:
    """Profiles the model with the runtime's own profiler."""
    backend = import_module(f"rooflight.backends.{context.provider.backend.name}.profile")
    observation: Observation = backend.observe(prepared, context, keep_outputs)
    return observation


def provider_info(context: ExecutionContext, info: SessionInfo) -> ProviderInfo:
    caveats = (*info.caveats, *context.provider.caveats(context.target))
    return ProviderInfo(context.spec.provider, context.provider.name, info.device, info.runtime, info.threads, caveats)


def memory_record(first: FirstRun, untraced: bool, arena: Arena | None = None) -> Memory:
    return Memory(first.bytes_before or None, first.bytes_after or None, untraced, arena)


def busy_warnings(reply: Reply[object]) -> tuple[Diagnostic, ...]:
    if not reply.machine_was_busy:
        return ()
    warning = diagnostic(
        "machine-busy",
        "The machine was busy: other programs used {cores} cores during the measurement, so times may be too long. "
        "Close them and profile again.",
        cores=round(reply.other_cores, 1),
    )
    return (warning,)
