"""Times the probes on the workload's own provider, device and thread count, and keeps the results."""

import dataclasses
import json
import platform
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil
from msgspec import structs

from rooflight import elements, machine
from rooflight.ceilings import probes
from rooflight.ceilings.probes import Probe
from rooflight.errors import Cancelled, RooflightError
from rooflight.jobs.runner import Runner, busy_cores
from rooflight.records.ceilings import DRAM, Ceilings, MemoryLevel
from rooflight.records.run import ProviderInfo
from rooflight.store import cache
from rooflight.worker.job import Json
from rooflight.worker.target import EMULATED, Target
from rooflight.workload import Workload

_METHOD = 2  # raise it when a probe changes, so that older figures are not reused
_DISPATCH_NODES = 400
_RETRY_S = 600  # on a machine that is always busy, measuring again for every run would gain nothing
_Trials = dict[str, list[tuple[Probe, Target]]]  # by the figure that they measure
_Times = dict[str, list[tuple[Probe, float]]]  # in ms, of the probes that worked


def ceilings_for(work: Workload, provider: ProviderInfo, computed: Iterable[str]) -> tuple[Ceilings, list[str]]:
    """The ceilings for fp32 and the other dtypes that were `computed` in, and any warnings about them."""
    target = _computing(work, "fp32")
    conditions = (
        f"{provider.runtime} on {provider.device or machine.cpu_name()}, {provider.threads or 'default'} threads"
    )
    key = json.dumps([_METHOD, platform.node(), psutil.cpu_count(), conditions, target.name, target.options])
    # A GPU in software would take minutes over probes that are sized for a real one.
    emulated = not target.on_cpu and not EMULATED.isdisjoint(provider.caveats)
    dtypes = {"fp32"} | set(computed) & {"fp64", "fp16", "bf16", "int8"}

    memory = _cached(
        work, f"{key} memory", _memory_trials(work, target, emulated), lambda times: _memory(times, target)
    )
    peaks = {
        d: _cached(work, f"{key} {d}", _compute_trials(_computing(work, d), d, emulated), _peak) for d in sorted(dtypes)
    }
    ceilings = Ceilings(
        tuple(MemoryLevel(*level) for level in memory.get("levels", ())),
        {dtype: peak["gflops"] for dtype, peak in peaks.items() if peak.get("gflops")},
        memory.get("dispatch_ms"),
        conditions=conditions,
    )
    warnings = [f"A ceiling is unknown: {part['error']}" for part in (memory, *peaks.values()) if "error" in part]
    if any(part.get("busy_at") for part in (memory, *peaks.values())):
        warnings.append(
            "The ceilings were measured on a busy machine and may be low. `rooflight cache --clear` forgets them."
        )
    return ceilings, warnings


def _cached(work: Workload, key: str, trials: Callable[[], _Trials], figures: Callable[[_Times], Json]) -> Json:
    def build(folder: Path) -> None:
        times, busy = _time(work, trials())
        (folder / "figures.json").write_text(
            json.dumps({**figures(times), "busy_at": busy and time.time()}), encoding="utf-8"
        )

    def read() -> Json:
        return dict(json.loads((cache.entry("ceilings", key, build) / "figures.json").read_bytes()))

    try:
        if cache.peek("ceilings", key) and 0 < read()["busy_at"] < time.time() - _RETRY_S and _is_idle():
            cache.forget("ceilings", key)
        return read()
    except Cancelled:
        raise
    except RooflightError as error:
        return {"error": str(error)}


def _is_idle() -> bool:
    return psutil.cpu_percent(0.25) / 100 * (psutil.cpu_count() or 1) < busy_cores() / 2


def _time(work: Workload, trials: _Trials) -> tuple[_Times, bool]:
    folder = work.runner.folder()
    flat = [(figure, probe, target) for figure, each in trials.items() for probe, target in each]
    requests = []
    for index, (figure, probe, target) in enumerate(flat):
        (folder / f"{index}.onnx").write_bytes(probe.model.SerializeToString())
        types = {value.name: value.type.tensor_type for value in probe.model.graph.input}
        inputs = {n: [elements.from_onnx(t.elem_type), [d.dim_value for d in t.shape.dim]] for n, t in types.items()}
        seconds = 0.4 if figure in (DRAM, "peak") else 0.1
        model = str(folder / f"{index}.onnx")
        requests.append({"model": model, "inputs": inputs, "target": dataclasses.asdict(target), "seconds": seconds})
    # The user's limits are for their model.
    runner = Runner(work.runner.scratch, work.runner.control)
    reply = runner.run("rooflight.worker.tasks:probes", {"probes": requests}, work.target)
    times: _Times = {figure: [] for figure in trials}
    for (figure, probe, _), result in zip(flat, reply.result["probes"], strict=True):
        if "ms" in result:
            times[figure].append((probe, result["ms"]))
    return times, reply.busy


def _caches(target: Target) -> dict[str, int]:
    """The capacity of each level. A device's own caches are not known, so all its traffic is judged as DRAM."""
    return {f"L{each.level}": each.reach_bytes(target.threads) for each in machine.data_caches() if target.on_cpu}


def _memory_trials(work: Workload, target: Target, emulated: bool) -> Callable[[], _Trials]:
    def trials() -> _Trials:
        fuses = target.runtime == "openvino" or work.provider.compiles(target)
        plain = dataclasses.replace(target.with_entries(work.provider.unfused), optimization="none")
        caches = _caches(target)
        # A small op runs on one core, and so within one instance of the nearest cache.
        footprints = {name: size // 4 if name == "L1" else size // 2 for name, size in caches.items()}
        footprints[DRAM] = min(
            max(12 * max(caches.values(), default=0), 256 << 20), psutil.virtual_memory().available // 4
        )
        streams = {name: probes.streams(size, fuses) for name, size in footprints.items()}
        if not target.on_cpu:
            streams = {DRAM: probes.device_streams(footprints[DRAM] // (4 if emulated else 1))}
        op = "Softmax" if fuses else "Neg"
        return {
            "dispatch": [
                (Probe(op, probes.chain(op, n, [1, 2]), 0), plain) for n in (_DISPATCH_NODES // 10, _DISPATCH_NODES)
            ],
            **{name: [(p, plain) for p in each] for name, each in streams.items()},
        }

    return trials


def _memory(times: _Times, target: Target) -> Json:
    dispatch_ms = None
    if len(times["dispatch"]) == 2:
        (short, short_ms), (long, long_ms) = times["dispatch"]
        dispatch_ms = (long_ms - short_ms) / (long.nodes - short.nodes) if long_ms > short_ms else None
    levels: list[tuple[str, float, int | None]] = []
    for name, capacity in reversed([*_caches(target).items(), (DRAM, None)]):
        # Dispatch is a limit of its own, so it is taken off, unless it is so large a part that little is left.
        rates = [p.work / max(ms - p.nodes * (dispatch_ms or 0), ms / 2) / 1e6 for p, ms in times[name]]
        if rates:  # data that fits a nearer level fits the farther ones too
            levels.append((name, max(*rates, *(gbps for _, gbps, _ in levels), 0), capacity))
    return {"levels": levels[::-1], "dispatch_ms": dispatch_ms}


def _compute_trials(target: Target, dtype: str, emulated: bool) -> Callable[[], _Trials]:
    return lambda: {"peak": [(probe, target) for probe in probes.products(dtype, emulated)]}


def _peak(times: _Times) -> Json:
    return {"gflops": max((probe.work / ms / 1e6 for probe, ms in times["peak"]), default=None)}


def _computing(work: Workload, dtype: str) -> Target:
    """The run's own target may be for its dtype alone. A probe that fell back would measure the wrong device."""
    target = work.provider.configure(structs.replace(work.spec, dtype=dtype, custom_ops=(), optimization="all"))
    return dataclasses.replace(target.without_fallback(), resident=False)
