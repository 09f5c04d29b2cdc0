"""Reads layers from the performance counters that OpenVINO's benchmark_app writes as CSV.

A detailed or sorted report has a block of rows for each infer request, and an average report has one block.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from rooflight.backends.importing.recording import Recording
from rooflight.backends.importing.table import read_durations, read_table
from rooflight.backends.openvino.counters import COMPUTE_DTYPES
from rooflight.backends.openvino.provider import PROVIDER
from rooflight.errors import RooflightError
from rooflight.records.diagnostics import diagnostic
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel

_MS_PER_UNIT = {"realtimems": 1.0, "realtime": 1.0, "realtimeus": 1e-3}
_RESOLUTION_MS = 0.001
_HOW_TO_RECORD = "Run benchmark_app with -report_type average_counters, and import its *_counters_report.csv."


class _Layer(NamedTuple):
    name: str
    type: str
    implementation: str


def recognises(text: str) -> bool:
    return re.search(r"(?i)layer.?name|exec.?status|^Command line parameters", text[:20_000]) is not None


def read(text: str, name: str) -> Recording:
    table = read_table(text, {"layername", "layertype"}, name)
    column = next((each for each in table.columns if each in _MS_PER_UNIT), None) if table else None
    if table is None or column is None:
        raise RooflightError(
            "counters-columns-missing",
            "{file} lacks one of the columns layerName, layerType and realTime (ms). " + _HOW_TO_RECORD,
            file=name,
        )
    rows = [(line, row) for line, row in table.rows if row["layertype"]]  # a total has no type
    times_ms: dict[_Layer, list[float]] = defaultdict(list)
    executed = set()
    for (_, row), duration in zip(rows, read_durations(table, rows, column, name), strict=True):
        layer = _Layer(row["layername"] or row["layertype"], row["layertype"], row.get("exectype", ""))
        times_ms[layer] += [] if duration is None else [duration * _MS_PER_UNIT[column]]
        # A layer that takes under 1 µs is said not to have run, so one request may list what another does not.
        if duration or row.get("execstatus", "").upper().endswith("EXECUTED"):
            executed.add(layer)
    if not executed:
        raise RooflightError("counters-no-layers", "{file} lists no layer that ran. " + _HOW_TO_RECORD, file=name)
    kernels = [_make_kernel(layer, samples) for layer, samples in times_ms.items() if layer in executed]
    template = "The counters are means that include warm-up. Layers that took under 1 µs are not listed."
    return Recording("OpenVINO benchmark_app", kernels, [*table.warnings, diagnostic("counters-are-means", template)])


def _make_kernel(layer: _Layer, samples_ms: list[float]) -> Kernel:
    precision = layer.implementation.rpartition("_")[2].lower().replace("fp", "f")  # as in jit_avx2_f32 or ref_FP32
    return Kernel(
        layer.name,
        layer.type,
        PROVIDER.name,
        "kernel",
        tuple(samples_ms),
        OPENVINO_DOMAIN,
        {"primitiveType": layer.implementation},
        operands_complete=False,
        compute_dtype=COMPUTE_DTYPES.get(precision),
        resolution_ms=_RESOLUTION_MS,
        note=None if samples_ms else "the file gives no duration for it",
    )
