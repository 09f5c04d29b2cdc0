"""Huawei Ascend's CANN. It compiles partitions, or with `--option enable_cann_graph=0` runs op by op."""

from dataclasses import replace
from pathlib import Path

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK
from rooflight.backends.provider import Provider, base_target, device_number, is_on
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_NAME = "CANNExecutionProvider"


def _target(spec: RunSpec) -> Target:
    # Its own default is force_fp16, whatever the model's types.
    mode = "force_fp16" if spec.dtype == "fp16" else "must_keep_origin_dtype"
    # CANN reuses a saved .om file by its name alone, so one session could load another's.
    target = base_target(spec, _NAME, device_id=device_number(spec), precision_mode=mode, dump_om_model="0")
    return replace(target, memory="cann")


def _compiles(target: Target) -> bool:
    return is_on(target.options.get("enable_cann_graph", "1"))


def _with_cache(target: Target, folder: Path) -> Target | None:
    """CANN caches compiled partitions in the working folder, which the worker sets to `folder`."""
    return replace(target, options={**target.options, "dump_om_model": "1"}) if _compiles(target) else None


PROVIDER = Provider(
    "cann",
    "Huawei Ascend CANN",
    BACKEND,
    _target,
    _NAME,
    "host",
    needs="an Ascend NPU, and the CANN toolkit with its set_env.sh sourced",
    systems=("linux",),
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels={"onnxruntime-cann": ("onnxruntime-cann>=1.24,<2", "numpy<2")},
    compiles=_compiles,
    with_cache=_with_cache,
)
