"""Measures a model as it is served: its throughput under load, or a decoder's whole answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rooflight.api import results
from rooflight.api.result_bodies import GenerationBody, ThroughputBody, new_serving_entry
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.generate import generate as generation
from rooflight.experiments.generate.results import Generation
from rooflight.experiments.throughput import grid
from rooflight.experiments.throughput.results import Throughput
from rooflight.experiments.throughput.throughput import search_throughput
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts, generation_facts, throughput_facts

Axes = grid.Axes
DEFAULT_NEW_TOKENS = 128


@dataclass(frozen=True)
class GenerateRequest:
    """Each model is run in each dtype, and the others are set against the first."""

    models: Sequence[str]
    dtypes: Sequence[str] = ()
    prompts: Sequence[str] = ()  # texts
    new_tokens: int | None = None


def throughput(
    spec: RunSpec, axes: Axes, max_p99_ms: float | None, control: Control, metric_function: MetricFunction | None = None
) -> Throughput:
    """Searches for the setting that gives the most items a second, and stores the result.

    Args:
        spec: The model, and the settings that all cells share.
        axes: The caller's own lists. The search chooses the values of an empty one.
        max_p99_ms: The limit that the best setting must meet.
        control: Hears of progress. If it cancels, the finished cells are stored and returned.
        metric_function: The caller's own measure of a dtype's output error, in place of the request's metric.

    Returns:
        The search, which is stored.

    Raises:
        RooflightError: The request is not valid, or no setting could be measured.
        Cancelled: It was cancelled before any setting was measured.
    """
    result = search_throughput(spec, axes, max_p99_ms, control, metric_function)
    headline, sizes = throughput_facts.headline(result), facts.sizes(result.inputs)
    entry = new_serving_entry("throughput", headline, result.warnings, result.variants, sizes)
    return replace(result, id=entry.id, warnings=result.warnings + results.store(entry, ThroughputBody(result), ()))


def generate(spec: RunSpec, request: GenerateRequest, control: Control) -> Generation:
    """Times a whole answer, and stores the result.

    Args:
        spec: The settings that all sides share. Its model is not used, nor its dtype if the request has any.
        request: The models, dtypes, prompts and length.
        control: Hears of progress, and can cancel.

    Returns:
        The generation, which is stored. A side after the first that failed is left out, with a warning.

    Raises:
        RooflightError: The request is not valid, a model is not a decoder, or the first side could not be run.
    """
    if not request.models:
        raise RooflightError("no-model", "Give at least one model.")
    dtypes = dict.fromkeys(request.dtypes or [spec.dtype])
    specs = [replace(spec, model=model, dtype=dtype) for model in dict.fromkeys(request.models) for dtype in dtypes]
    new_tokens = DEFAULT_NEW_TOKENS if request.new_tokens is None else request.new_tokens
    result = generation.generate(specs, new_tokens, request.prompts, control)
    headline, sizes = generation_facts.headlines(result)[0], generation_facts.sizes(result)
    entry = new_serving_entry("generation", headline, result.warnings, result.variants, sizes)
    return replace(result, id=entry.id, warnings=result.warnings + results.store(entry, GenerationBody(result), ()))
