"""What watching a workload run yields, whichever the runtime."""

from dataclasses import dataclass
from pathlib import Path

from rooflight.backends.context import Workload
from rooflight.execution.executor import Reply
from rooflight.execution.worker.job import Json
from rooflight.records.kernel import Kernel
from rooflight.records.run import ProviderInfo, Startup


@dataclass(frozen=True)
class Observation:
    provider: ProviderInfo
    latencies_ms: tuple[float, ...]
    kernels: tuple[Kernel, ...]  # not yet traced to their source nodes
    startup: Startup
    peak_memory_bytes: int
    outputs: Path | None  # kept only for a checked workload
    warnings: tuple[str, ...] = ()


def outputs_file(work: Workload) -> Path | None:
    return work.runner.folder() / "outputs.npz" if work.checked else None


def provider_info(work: Workload, described: Json) -> ProviderInfo:
    """From what the worker's session says of itself."""
    caveats = (*described.get("caveats", ()), *work.provider.caveats(work.target))
    device, runtime, threads = (described[key] for key in ("device", "runtime", "threads"))
    return ProviderInfo(work.spec.provider, work.provider.name, device, runtime, threads, caveats)


def busy_warnings(reply: Reply) -> tuple[str, ...]:
    if not reply.busy:
        return ()
    return (
        f"The machine was busy: other programs used {reply.others_cores:.1f} cores during the measurement, so times "
        "may be too long. Close them and profile again.",
    )
