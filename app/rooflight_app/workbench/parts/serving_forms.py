"""The forms that search for the best throughput, and that have a decoder generate an answer."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import streamlit as st
from msgspec.structs import replace

from rooflight.api import serving
from rooflight.api.parsing import parse_numbers
from rooflight.api.types import Control
from rooflight.errors import RooflightError
from rooflight.records.spec import DTYPES, RunSpec
from rooflight_app.workbench import access, jobs, request
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.jobs import Link
from rooflight_app.workbench.parts import fields, request_form, target_picker

_OWN_CHOICE = "searched"


def throughput() -> None:
    request_form.show("Search", "Searching the throughput of", _throughput_choices)


def generate() -> None:
    request_form.show("Generate", "Generating with", _generate_choices, by_phase=False)


def _throughput_choices(_: request_form.Checked) -> request_form.Planner:
    _targets()
    with st.container(horizontal=True, wrap=False):
        fields.number("max_p99_ms", label("--max-p99"), 0.001, placeholder="none", step=10.0, format="%g")
        fields.text("batches", label("--batch"), placeholder=_OWN_CHOICE)
        fields.text("call_threads", "Threads a call", placeholder=_OWN_CHOICE)
        fields.text("concurrency", label("--concurrency"), placeholder=_OWN_CHOICE)
    return _plan_search


def _generate_choices(checked: request_form.Checked) -> request_form.Planner:
    _targets()
    asked = request.current()
    with st.container(horizontal=True, wrap=False):
        if not (asked.prompts.strip() or asked.inputs):
            fields.required_number("tokens", "Tokens in a random prompt", 1, step=128)
        fields.required_number("new_tokens", label("--new-tokens"), 1, step=64)
    hint = "They need a tokenizer.json beside the model. The first is answered, and all are scored."
    fields.lines("prompts", label("--prompt"), placeholder="Text, with an empty line between prompts", help=hint)
    if not access.is_shared():
        fields.lines("other_models", "Models to set against it", placeholder="Paths, one per line")
    return partial(_plan_generation, bool(checked.plans and checked.plans[0].decoding))


def _targets() -> None:
    target_picker.show_one()
    asked = request.current()
    offered = [dtype for dtype in DTYPES if dtype != asked.dtype]
    fields.pills("more_dtypes", "And these dtypes", offered, _dtypes()[1:])


def _dtypes() -> list[str]:
    asked = request.current()
    return list(dict.fromkeys([asked.dtype, *asked.more_dtypes]))


def _plan_search(specs: Sequence[RunSpec]) -> jobs.Steps:
    asked = request.current()
    axes = serving.Axes(
        _dtypes(),
        parse_numbers(asked.batches, f"“{label('--batch')}”"),
        parse_numbers(asked.call_threads, "“Threads a call”"),
        parse_numbers(asked.concurrency, f"“{label('--concurrency')}”"),
    )
    # The few runs that a sample gets by default are for a profile, and would leave p99 unknown.
    return partial(_search, [replace(spec, runs=asked.runs) for spec in specs], axes, asked.max_p99_ms)


def _plan_generation(is_decoder: bool, specs: Sequence[RunSpec]) -> jobs.Steps:
    asked = request.current()
    if not is_decoder:
        raise RooflightError("not-a-decoder", "Choose a decoder with a KV cache, such as the sample llama-decoder.")
    prompts = [text.strip("\n") for text in re.split(r"\n\s*\n", asked.prompts) if text.strip()]
    others = [line.strip().strip('"') for line in asked.other_models.splitlines() if line.strip()]
    spec = replace(specs[0], phase=None, tokens=None if prompts or asked.inputs else asked.tokens, runs=asked.runs)
    return partial(
        _generate, spec, serving.GenerateRequest([spec.model, *others], _dtypes(), prompts, asked.new_tokens)
    )


def _search(
    specs: Sequence[RunSpec], axes: serving.Axes, max_p99_ms: float | None, control: Control
) -> Iterator[list[Link]]:
    """Searches each phase of a decoder, or the one request. A cancelled search returns its finished cells."""
    links: list[Link] = []
    for spec in specs:
        within = control.within(spec.phase.capitalize()) if spec.phase else control
        result = serving.throughput(access.permit(spec), axes, max_p99_ms, within)
        name = f"Open the {spec.phase} search" if spec.phase else "Open the search"
        links = [*links, Link(name, "Serve", {"result": result.id})]
        yield links
        if result.interrupted:
            return


def _generate(spec: RunSpec, asked: serving.GenerateRequest, control: Control) -> Iterator[list[Link]]:
    for model in asked.models:
        access.permit(replace(spec, model=model))
    yield [Link("Open the answer", "Serve", {"result": serving.generate(spec, asked, control).id})]
