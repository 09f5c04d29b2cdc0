"""The one request that Profile, Measure now and Sweep all act on. Widgets show it and change it, but never hold it."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import streamlit as st

from rooflight.api import models
from rooflight.api.parsing import parse_pairs, parse_shape
from rooflight.records.diagnostics import setting_name
from rooflight.records.spec import MetricName, Optimization, Phase, RunSpec
from rooflight_app.workbench import browser

DEFAULT_SAMPLE = "rope-decomposed"
DEFAULT_TOKENS = 128
SAMPLE_RUNS = 20  # enough for an interval, and few enough for a quick first result
PHASES: dict[str, tuple[Phase, ...]] = {
    "Both": ("prefill", "decode"),
    "Prefill": ("prefill",),
    "Decode": ("decode",),
    "From sizes": (),
}
_MAX_BROWSERS = 256  # The requests of those that have been idle longest are dropped.
_latest: dict[str, "Request"] = {}  # by browser
_lock = threading.Lock()


@dataclass(frozen=True)
class Sizes:
    """What was typed into one model's tables."""

    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """Everything that the forms ask for, as it was typed, so that a mistake stays on the page to be mended."""

    upload: str = ""  # the uploaded model's path in the cache
    path: str = ""
    sample: str = DEFAULT_SAMPLE

    uploaded_inputs: tuple[str, ...] = ()  # as `RunSpec.inputs` takes them
    inputs_path: str = ""
    use_bundled_inputs: bool = True
    sizes_by_model: dict[str, Sizes] = field(default_factory=dict)
    phase: str = "Both"
    tokens: int = DEFAULT_TOKENS

    on: str = ""  # a member of the lab, or else this machine
    provider: str = "cpu"
    device: str | None = None
    dtype: str = "as-is"

    threads: int | None = None
    runs: int | None = None
    interval_ms: float | None = None
    seed: int | None = None
    optimization: Optimization = "all"
    metric: MetricName = "l2"
    timeout_s: float | None = None
    memory_limit_gb: float | None = None
    dram_gbps: float | None = None
    gflops: float | None = None
    share_kv: bool = False
    options: str = ""
    python: str = ""
    custom_ops: str = ""

    # What Measure now and Sweep vary. Until they are chosen, machines, providers and dtypes follow from those above.
    machines: list[str] | None = None
    spread: bool = False  # whether each cell of a sweep goes to any one of the machines, and not to each
    providers: list[str] | None = None
    dtypes: list[str] | None = None
    sweep_dimension: str | None = None
    sweep_sizes: str = ""
    sweep_threads: str = ""
    fresh: bool = False

    # What Serve adds.
    more_dtypes: list[str] = field(default_factory=list)
    max_p99_ms: float | None = None
    batches: str = ""
    call_threads: str = ""
    concurrency: str = ""
    new_tokens: int = DEFAULT_TOKENS
    prompts: str = ""
    other_models: str = ""

    @property
    def own_model(self) -> str:
        return self.upload or _path(self.path)

    @property
    def model(self) -> str:
        """The upload, or else the path, or else the sample."""
        return self.own_model or models.sample_source(self.sample)

    @property
    def sizes(self) -> Sizes:
        return self.sizes_by_model.get(self.model, Sizes())

    @property
    def own_inputs(self) -> tuple[str, ...]:
        return self.uploaded_inputs or tuple(filter(None, [_path(self.inputs_path)]))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The user's own real inputs, or else those that came with the model."""
        return self.own_inputs or (models.bundled_inputs(self.model) if self.use_bundled_inputs else ())

    def specs(self) -> list[RunSpec]:
        """Returns what to measure: a spec for each chosen phase of a decoder, or else a single one.

        Raises:
            RooflightError: Something that was typed cannot be read.
        """
        options = parse_pairs(_lines(self.options), setting_name("--option"), "KEY=VALUE", values_hold_equals=True)
        shapes = {name: parse_shape(text, setting_name("--shape")) for name, text in self.sizes.shapes.items()}
        inputs = self.inputs
        phases = PHASES[self.phase] if models.has_phases(self.model) else ()
        return [
            RunSpec(
                self.model,
                self.provider,
                self.dtype,
                dims=self.sizes.dims,
                shapes=shapes,
                inputs=inputs,
                phase=phase,
                tokens=self.tokens if phase and not inputs else None,  # A real prompt has its own length.
                share_kv=self.share_kv,
                seed=self.seed or 0,
                metric=self.metric,
                device=(self.device or "").strip() or None,
                options={key.strip(): value.strip() for key, value in options.items()},
                optimization=self.optimization,
                python=_path(self.python) or None,
                custom_ops=tuple(map(_path, _lines(self.custom_ops))),
                threads=self.threads,
                on=self.on or None,
                runs=self.runs or (SAMPLE_RUNS if models.is_sample(self.model) else None),
                interval_ms=self.interval_ms,
                timeout_s=self.timeout_s,
                memory_limit_gb=self.memory_limit_gb,
                dram_gbps=self.dram_gbps,
                gflops=self.gflops,
            )
            for phase in phases or [None]
        ]


def current() -> Request:
    """Returns this tab's request. After a reload, or in a new tab, that is the one that its browser changed last."""
    request: Request = st.session_state.setdefault("request", _latest.get(browser.identity(), Request()))
    return request


def update(**changes: Any) -> None:
    _keep(replace(current(), **changes))


def set_sizes(sizes: Sizes) -> None:
    update(sizes_by_model={**current().sizes_by_model, current().model: sizes})


def reset() -> None:
    _keep(Request())


def _keep(request: Request) -> None:
    st.session_state["request"] = request
    with _lock:
        _latest.pop(browser.identity(), None)
        _latest[browser.identity()] = request
        for idle in list(_latest)[:-_MAX_BROWSERS]:
            del _latest[idle]


def _path(typed: str) -> str:
    return typed.strip().strip('"')  # Windows puts quotes round a copied path.


def _lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))
