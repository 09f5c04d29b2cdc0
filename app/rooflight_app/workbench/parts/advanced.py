"""The settings that most runs leave alone."""

from typing import get_args

import streamlit as st

from rooflight import limits
from rooflight.api import models
from rooflight.records.spec import MetricName, Optimization
from rooflight_app.workbench import access, request
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import fields, ui

_FLAGS = {  # by the request's field
    "threads": "--threads",
    "runs": "--runs",
    "interval_ms": "--interval",
    "seed": "--seed",
    "optimization": "--optimization",
    "metric": "--metric",
    "timeout_s": "--timeout",
    "memory_limit_gb": "--memory-limit",
    "dram_gbps": "--dram-gbps",
    "gflops": "--gflops",
    "share_kv": "--share-kv",
    "device": "--device",
    "options": "--option",
    "python": "--python",
    "custom_ops": "--custom-ops",
}
_LABELS = {field: label(flag) for field, flag in _FLAGS.items()}


def show() -> None:
    is_sample = models.is_sample(request.current().model)
    with st.expander("Advanced settings"):
        with st.container(horizontal=True):
            _number("threads", 1, "the runtime's choice")
            _number("runs", 1, str(request.SAMPLE_RUNS) if is_sample else "until steady")
            _number("interval_ms", 0.01, "no pause")
            _number("seed", 0, "0")
            fields.select("optimization", _LABELS["optimization"], get_args(Optimization)[::-1])
            fields.select("metric", _LABELS["metric"], get_args(MetricName), help="How outputs are compared.")
        with st.container(horizontal=True):
            _number("timeout_s", 1.0, f"{limits.TIME_S:.0f}")
            _number("memory_limit_gb", 0.1, "most of what is free")
            _number("dram_gbps", 0.001, "measured")
            _number("gflops", 0.001, "measured")
        fields.checkbox("share_kv", _LABELS["share_kv"], help="Binds each past tensor and its present to one buffer.")
        if access.is_shared():
            ui.panel("soft", access.SHARED_NOTE)
            return
        with st.container(horizontal=True):
            fields.text("device", _LABELS["device"], placeholder="The provider's default")
            fields.lines("options", _LABELS["options"], placeholder="KEY=VALUE, one per line")
            fields.text("python", _LABELS["python"], placeholder="The path of one with your own runtime")
            fields.lines("custom_ops", _LABELS["custom_ops"], placeholder="Paths, one per line")


def describe_changes() -> list[str]:
    """Names each setting that is not at its default, so that none acts unseen while the section is closed."""
    asked, defaults = vars(request.current()), vars(request.Request())
    changed = {label: asked[field] for field, label in _LABELS.items() if asked[field] not in (defaults[field], "")}
    return [label if value is True else f"{label}: {_in_one_line(value)}" for label, value in changed.items()]


def _number(field: str, minimum: float, placeholder: str) -> None:
    fields.number(field, _LABELS[field], minimum, placeholder=placeholder)


def _in_one_line(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else ", ".join(str(value).strip().splitlines())
