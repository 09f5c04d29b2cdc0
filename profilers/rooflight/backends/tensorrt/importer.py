"""Reads layers from the JSON that `trtexec --exportProfile` writes: a count of runs, then each layer's times.

It has no op types or shapes, but TensorRT builds a layer's name from those of the ONNX nodes that it fused.
"""

import re
from typing import Annotated

import msgspec
from msgspec.structs import replace

from rooflight.backends.importing.recording import Recording
from rooflight.errors import RooflightError
from rooflight.records.diagnostics import diagnostic
from rooflight.records.kernel import Kernel
from rooflight.records.ops import LAYER_DOMAIN, PARTITION_DOMAIN

_PROVIDER = "tensorrt"
_HOW_TO_RECORD = "Run trtexec with --exportProfile=FILE --separateProfileRun, and import that file."
_BETWEEN_NODES = re.compile(r"\s*(?:\+|\|\||PWN\(|\)|,|\{ForeignNode\[|\.\.\.(?=[^.])|\]\})\s*")
_Milliseconds = Annotated[float, msgspec.Meta(ge=0, lt=1e15)]


class _Entry(msgspec.Struct, rename="camel"):
    name: str = ""  # the first entry has none, only the count
    average_ms: _Milliseconds | None = None
    median_ms: _Milliseconds | None = None  # older versions leave it out


def recognises(text: str) -> bool:
    """Also recognises trtexec's exports of times and of layer information, so as to say which export is needed."""
    return re.search(r'"(averageMs|timeMs|startEnqMs|Layers)"\s*:|^\s*\[\s*\{\s*"count"', text[:10_000]) is not None


def read(text: str, name: str) -> Recording:
    try:
        entries = msgspec.json.decode(text, type=list[_Entry], strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RooflightError(
            "trtexec-profile-damaged",
            "{file} is not a whole trtexec profile ({cause}). " + _HOW_TO_RECORD,
            file=name,
            cause=error,
        ) from error
    kernels = [_make_kernel(entry) for entry in entries if entry.name or entry.average_ms is not None]
    if not any(kernel.samples_ms for kernel in kernels):
        raise RooflightError("trtexec-no-layers", "{file} holds no layer's times. " + _HOW_TO_RECORD, file=name)
    template = "trtexec times each layer by itself, so the times add up to more than an unprofiled run takes."
    return Recording("TensorRT trtexec", kernels, [diagnostic("trace-includes-overhead", template)])


def _make_kernel(entry: _Entry) -> Kernel:
    time_ms = entry.average_ms if entry.median_ms is None else entry.median_ms
    name = " ".join(entry.name.split())
    kernel = Kernel(
        name or "Layer",
        "Layer",
        _PROVIDER,
        "device",
        () if time_ms is None else (time_ms,),
        LAYER_DOMAIN,
        operands_complete=False,
        note="the file gives no duration for it" if time_ms is None else None,
    )
    if name.startswith("Reformatting CopyNode") or re.search(r" (input|output) reformatter \d+$", name):
        return replace(kernel, op="Reformat", added="layout")
    kernel = replace(kernel, source_nodes=tuple(filter(None, _BETWEEN_NODES.split(name))))
    # The graph compiler names at most the first and the last node of what it fused.
    if name.startswith(("{ForeignNode[", "__myl_")):
        return replace(kernel, op="ForeignNode", domain=PARTITION_DOMAIN)
    return replace(kernel, op="PointWise") if name.startswith("PWN(") else kernel
