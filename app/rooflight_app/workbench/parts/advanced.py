"""The settings that most runs leave alone."""

from typing import Any, get_args

import streamlit as st
from msgspec.structs import replace

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models.samples import PREFIX
from rooflight.records.spec import Optimization, RunSpec
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import ui, uploads

_SAMPLE_RUNS = 20  # enough for an interval, and quick enough for an audience


def apply(spec: RunSpec) -> RunSpec:
    runs = _SAMPLE_RUNS if spec.model.startswith(PREFIX) else None
    with st.expander("Advanced settings"):
        with st.container(horizontal=True):
            spec = replace(
                spec,
                threads=_number("Threads", 1, "the runtime's choice"),
                runs=_number("Timed runs", 1, str(runs or "until steady")) or runs,
                seed=_number("Seed", 0, "0") or 0,
                optimization=st.selectbox("Graph optimisation", get_args(Optimization)[::-1]),
            )
        with st.container(horizontal=True):
            spec = replace(
                spec,
                timeout_s=_number("Time limit (s)", 1.0, f"{limits.TIME_S:.0f}"),
                memory_limit_gb=_number("Memory limit (GB)", 0.1, "most of what is free"),
                dram_gbps=_number("DRAM ceiling (GB/s)", 0.001, "measured"),
                gflops=_number("fp32 ceiling (GFLOP/s)", 0.001, "measured"),
            )
        files = st.file_uploader(
            "Your own inputs (.npz, or .npy or .pb named after each input)", ["npz", "npy", "pb"], True
        )
        shared = st.checkbox("Bind each past and present tensor of the KV cache to one buffer")
        spec = replace(spec, share_kv=shared, inputs=uploads.inputs(files))
        if access.is_shared():
            ui.panel("soft", access.SHARED_NOTE)
            return spec
        with st.container(horizontal=True):
            device = st.text_input("Device", placeholder="If it is not listed above")
            options = st.text_area("Provider options", placeholder="KEY=VALUE, one a line", height=68)
            python = st.text_input("Another Python, with its own ONNX Runtime", placeholder="Path of the interpreter")
            libraries = st.text_area("Custom op libraries", placeholder="Paths, one a line", height=68)
    return replace(
        spec,
        device=device.strip() or spec.device,
        options=_options(options),
        python=python.strip() or None,
        custom_ops=_lines(libraries),
    )


def _number(label: str, least: float, placeholder: str) -> Any:
    return st.number_input(
        label, min_value=least, value=None, placeholder=placeholder, key=label, persist_state="session"
    )


def _lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))


def _options(text: str) -> dict[str, str]:
    if wrong := next((line for line in _lines(text) if "=" not in line), None):
        raise RooflightError(f"The provider option '{wrong}' has no value. Write it as KEY=VALUE.")
    return {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in _lines(text))}
