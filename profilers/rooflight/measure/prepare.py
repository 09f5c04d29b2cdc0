"""Makes a request ready to run: opens its model, finds inputs that it accepts, and applies its dtype."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

from rooflight.backends.context import ExecutionContext
from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.failures import InputsRejected, ProviderUnusable, with_operand_types
from rooflight.execution.local import LocalExecutor
from rooflight.execution.spare import SPARE
from rooflight.limits import TIME_S
from rooflight.measure.checks import check_kv_sharing, check_spec
from rooflight.models import weights
from rooflight.models.file import ModelFile, open_model
from rooflight.models.inputs.length_limit import explain_too_long
from rooflight.models.inputs.plan import InputPlan, plan_inputs
from rooflight.models.prepared import PreparedModel
from rooflight.records.spec import RunSpec
from rooflight.store.home import cannot_write, scratch

logger = logging.getLogger(__name__)

T = TypeVar("T")


@contextmanager
def open_context(spec: RunSpec, control: Control, deadline: float = math.inf) -> Iterator[ExecutionContext]:
    """Checks the request, and gives the context in which to run it. Its files last as long as the block."""
    check_spec(spec)
    if spec.on is not None:  # Whatever a member can do has gone there before this point.
        raise RooflightError("not-in-a-lab", "This cannot be done on a member of a lab. Leave out {--on}.")
    provider = find_provider(spec.provider)
    target = provider.configure(spec)
    # The user's own interpreter may be a wrapper script that passes on no standard input, which a spare needs.
    with nullcontext() if spec.python else SPARE.during_request(target), scratch() as folder:
        executor = LocalExecutor(folder, control, spec.timeout_s or TIME_S, spec.memory_limit_gb, deadline)
        try:
            yield ExecutionContext(spec, provider, target, executor)
        except ProviderUnusable as error:
            why = provider.explain_unusable(str(error), absent=error.code == "provider-absent")
            if not spec.python:
                raise RooflightError(why) from None
            raise RooflightError(why.code, "{cause} (Tried with {python}.)", cause=why, python=spec.python) from None
        except OSError as error:
            raise cannot_write(Path(error.filename or folder), error) from error


def prepare(context: ExecutionContext) -> PreparedModel:
    """Gives the request's model in its dtype, with inputs on which it is known to run."""
    if context.spec.dtype == "as-is":
        return find_inputs(context, lambda prepared: context.outputs(prepared, 0))[0]
    from rooflight.measure.accuracy.reference import as_given
    from rooflight.measure.convert import convert

    given, _ = find_inputs(context, lambda prepared: as_given(context, lambda each: each.outputs(prepared, 0)))
    return convert(given, context, context.spec.dtype)


def find_inputs(context: ExecutionContext, attempt: Callable[[PreparedModel], T]) -> tuple[PreparedModel, T]:
    """Tries `attempt` on the model as given with each plausible set of inputs, until the model accepts one."""
    spec = context.spec
    context.control.report("Reading the model")
    model = open_model(spec.model)
    path = _loadable_file(model, context)
    rejected: list[tuple[InputPlan, InputsRejected]] = []
    for plan in _plans(model, path, context):
        if spec.share_kv:
            check_kv_sharing(model, context.provider, plan.cache_pairs)
        context.control.report("Trying other inputs" if rejected else "Making inputs")
        feeds = context.save_feeds(plan.feeds(spec.seed))
        prepared = PreparedModel(model, plan, path, feeds, plan.cache_pairs if spec.share_kv else {})
        try:
            return prepared, attempt(prepared)
        except InputsRejected as error:
            logger.debug("The model rejected %s: %s", plan.infos, error)
            rejected.append((plan, error))
        except RooflightError as error:
            raise with_operand_types(error, model.graph) from error.__cause__
    if too_long := explain_too_long(model.graph, rejected[0][0]):
        raise RooflightError(too_long) from rejected[0][1]
    raise _no_inputs_work(model, *rejected[0], len(rejected))


def _plans(model: ModelFile, path: Path, context: ExecutionContext) -> Iterable[InputPlan]:
    spec = context.spec
    if spec.phase == "decode" and spec.inputs:
        from rooflight.measure.prompt_cache import plan_after_prompt  # Few requests need it.

        if plan := plan_after_prompt(model, path, context):
            return [plan]
    return plan_inputs(model, spec)


def _loadable_file(model: ModelFile, context: ExecutionContext) -> Path:
    """Gives the user's own file, unless names had to change or the runtime would refuse linked weights."""
    has_links = any((model.folder / name).is_symlink() for name in model.weights_files)
    if not model.rewritten and (context.provider.backend.follows_linked_weights or not has_links):
        return model.path
    path = context.new_folder() / "model.onnx"
    weights.save_model(model.proto, model.folder, path, single_file=False)
    return path


def _no_inputs_work(model: ModelFile, plan: InputPlan, error: InputsRejected, tries: int) -> RooflightError:
    """Names the inputs that lead to the node that the runtime's message names."""
    graph, said = model.graph, error.diagnostic.parameters["said"]
    pending = [name for node in graph.nodes if f"'{node.name}'" in said for name in node.inputs]
    upstream = set(pending)
    while pending:
        if producer := graph.producers.get(pending.pop()):
            pending += set(producer.inputs) - upstream
            upstream.update(producer.inputs)
    suspects = [info for info in plan.infos if info.name in upstream] or plan.infos
    listed = "; ".join(
        f"'{info.name}' {'x'.join(map(str, info.shape)) or 'scalar'} ({info.origin}, {info.values})"
        for info in suspects[:6]
    )
    return RooflightError(
        "inputs-rejected",
        "{cause}\nThe inputs that lead there: {inputs}.{others} "
        "Set sizes with {--dim} or {--shape}, or give real values with {--inputs}.",
        cause=error,
        inputs=listed or "none",
        others=f" {tries - 1} other guesses failed too." if tries > 1 else "",
    )
