"""Makes the inputs of a decode step from a real prompt, with the KV cache of that prompt's own prefill."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.measure.accuracy.prompts import can_cut, cut_prompt, prompt_length
from rooflight.measure.accuracy.reference import as_given
from rooflight.models.file import ModelFile
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.decoder import find_decoder
from rooflight.models.inputs.plan import InputPlan, plan_inputs
from rooflight.models.inputs.roles import infer_roles
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import diagnostic
from rooflight.records.spec import RunSpec


def plan_after_prompt(model: ModelFile, path: Path, context: ExecutionContext) -> InputPlan | None:
    """Plans to decode the prompt's last token, or the one after `tokens`. Returns None if the inputs are no prompt."""
    spec = context.spec
    flow = DataFlow(model.graph)
    roles = infer_roles(flow)
    decoder = find_decoder(flow, roles)
    plan = next(plan_inputs(model, structs.replace(spec, phase=None, tokens=None)))
    prompt = plan.feeds(spec.seed)
    if decoder is None or not can_cut(decoder, prompt, decode_steps=1):
        return None
    length = prompt_length(decoder, prompt)
    cached = length - 1 if spec.tokens is None else spec.tokens
    if not 0 < cached < length:
        return _with_generated_cache(model, context, cached, length)

    context.control.report("Running the prompt")
    feeds = context.save_feeds(cut_prompt(decoder, roles, prompt, 0, cached))
    runs = as_given(context, lambda each: each.outputs(PreparedModel(model, plan, path, feeds)))
    if runs is None:
        raise RooflightError(
            "prompt-does-not-run",
            "The model as given does not load here, so the prompt's KV cache cannot be made. Leave out {--inputs}.",
        )
    step = cut_prompt(decoder, roles, prompt, cached, cached + 1)
    step |= {past: runs[0][present] for past, present in decoder.cache_pairs.items()}
    file = context.new_folder() / "step.npz"
    arrays = {name: value for name, value in step.items() if isinstance(value, np.ndarray)}
    np.savez(file, allow_pickle=False, **arrays)
    decoding = next(plan_inputs(model, structs.replace(spec, inputs=(str(file),), dims={}, shapes={})))
    return _with_sources_of(plan, decoding)


def preview_after_prompt(model: ModelFile, spec: RunSpec) -> InputPlan | None:
    """Describes the step that decodes a prompt's last token, without running the prompt. It is not for measuring."""
    flow = DataFlow(model.graph)
    decoder = find_decoder(flow, infer_roles(flow))
    plan = next(plan_inputs(model, structs.replace(spec, phase=None, tokens=None)))
    prompt = plan.feeds(spec.seed)
    if decoder is None or not can_cut(decoder, prompt, decode_steps=1):
        return None
    name, axis = decoder.new[0]
    shape = next(info.shape for info in plan.infos if info.name == name)
    cached = prompt_length(decoder, prompt) - 1 if spec.tokens is None else spec.tokens
    one_token = {name: (*shape[:axis], 1, *shape[axis + 1 :])}
    step = structs.replace(spec, inputs=(), dims={}, shapes=one_token, tokens=cached)
    return _with_sources_of(plan, next(plan_inputs(model, step)))


def _with_sources_of(prompt: InputPlan, step: InputPlan) -> InputPlan:
    sources = {info.name: info.values for info in prompt.infos}
    sources |= dict.fromkeys(prompt.cache_pairs, "from the prompt's own prefill")
    return replace(step, infos=tuple(structs.replace(each, values=sources[each.name]) for each in step.infos))


def _with_generated_cache(model: ModelFile, context: ExecutionContext, cached: int, length: int) -> InputPlan:
    plan = next(plan_inputs(model, structs.replace(context.spec, inputs=(), tokens=cached)))
    template = (
        "The prompt has {length} tokens, so the timed step, after {cached} cached ones, has generated inputs. "
        "Leave out {--tokens} to decode the prompt's last token with its own cache."
    )
    warning = diagnostic("prompt-not-timed", template, length=length, cached=cached)
    return replace(plan, warnings=(*plan.warnings, warning))
