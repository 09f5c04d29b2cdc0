"""The settings that most runs leave alone."""

from typing import Any, get_args

import streamlit as st
from msgspec.structs import replace

from rooflight import limits
from rooflight.api import models
from rooflight.api.parsing import parse_pairs
from rooflight.records.diagnostics import setting_name
from rooflight.records.spec import Optimization, RunSpec
from rooflight_app.workbench import access
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import ui, uploads

_SAMPLE_RUNS = 20  # enough for an interval, and few enough for a quick first result


def apply(spec: RunSpec) -> RunSpec:
    """Shows the controls, and returns the request with their values."""
    runs = _SAMPLE_RUNS if models.is_sample(spec.model) else None
    with st.expander("Advanced settings"):
        with st.container(horizontal=True):
            spec = replace(
                spec,
                threads=_number("--threads", 1, "the runtime's choice"),
                runs=_number("--runs", 1, str(runs or "until steady")) or runs,
                seed=_number("--seed", 0, "0") or 0,
                optimization=st.selectbox(label("--optimization"), get_args(Optimization)[::-1]),
            )
        with st.container(horizontal=True):
            spec = replace(
                spec,
                timeout_s=_number("--timeout", 1.0, f"{limits.TIME_S:.0f}"),
                memory_limit_gb=_number("--memory-limit", 0.1, "most of what is free"),
                dram_gbps=_number("--dram-gbps", 0.001, "measured"),
                gflops=_number("--gflops", 0.001, "measured"),
            )
        files = st.file_uploader(
            f"{label('--inputs')} (.npz, or .npy or .pb named after each input)", ["npz", "npy", "pb"], True
        )
        share_kv = st.checkbox(label("--share-kv"), help="Binds each past tensor and its present tensor to one buffer.")
        spec = replace(spec, share_kv=share_kv, inputs=uploads.inputs(files))
        if access.is_shared():
            ui.panel("soft", access.SHARED_NOTE)
            return spec
        with st.container(horizontal=True):
            device = st.text_input(label("--device"), placeholder="If it is not listed above")
            options = st.text_area(label("--option"), placeholder="KEY=VALUE, one per line", height=68)
            python = st.text_input(label("--python"), placeholder="The path of one with your own runtime")
            libraries = st.text_area(label("--custom-ops"), placeholder="Paths, one per line", height=68)
    return replace(
        spec,
        device=device.strip() or spec.device,
        options=_options(options),
        python=python.strip() or None,
        custom_ops=_lines(libraries),
    )


def _number(flag: str, minimum: float, placeholder: str) -> Any:
    return st.number_input(
        label(flag), min_value=minimum, value=None, placeholder=placeholder, key=label(flag), persist_state="session"
    )


def _lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))


def _options(text: str) -> dict[str, str]:
    options = parse_pairs(_lines(text), setting_name("--option"), "KEY=VALUE", values_hold_equals=True)
    return {key.strip(): value.strip() for key, value in options.items()}
