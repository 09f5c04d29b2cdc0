"""Makes a request ready to run: its model opened, inputs found that it accepts, and its dtype applied."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from rooflight.backends.context import Workload
from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.executor import Runner
from rooflight.execution.failures import InputsRejected, LimitReached, ProviderUnusable, with_types
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import Value, save_values
from rooflight.measure.checks import check_sharing, check_spec
from rooflight.models import walk, weights
from rooflight.models.file import ModelFile, open_model
from rooflight.models.inputs.plan import InputPlan, plan_inputs
from rooflight.records.spec import RunSpec
from rooflight.store.home import cannot_write, scratch

T = TypeVar("T")
Outputs = dict[str, Value]


@contextmanager
def prepare(spec: RunSpec, control: Control) -> Iterator[Workload]:
    """A workload that is known to run."""
    with workspace(spec, control) as runner:
        if spec.dtype == "as-is":
            yield first_accepted(spec, runner, lambda work: work.outputs(0))[0]
        else:
            yield converted(spec, runner)[0]


@contextmanager
def workspace(spec: RunSpec, control: Control) -> Iterator[Runner]:
    check_spec(spec)
    with scratch() as folder:
        try:
            yield Runner.for_spec(spec, folder, control)
        except ProviderUnusable as error:
            words = find_provider(spec.provider).refusal(str(error), error.absent)
            raise RooflightError(f"{words} (Tried with --python {spec.python}.)" if spec.python else words) from None
        except OSError as error:
            raise cannot_write(Path(error.filename or folder), error) from error


def converted(spec: RunSpec, runner: Runner) -> tuple[Workload, list[Outputs]]:
    """The workload in the requested dtype, and two runs' outputs from the model as given."""
    from rooflight.measure.convert import convert

    work, references = first_accepted(spec, runner, reference_outputs)
    work = replace(work, checked=True)
    return (work if spec.dtype == "as-is" else convert(work)), references


def reference_outputs(work: Workload) -> list[Outputs]:
    """From ONNX Runtime's CPU provider, or else the chosen one. None at all if neither can load the model as given."""
    as_given = replace(work, runner=replace(work.runner, control=work.runner.control.within("As given")))
    on_cpu = Target(custom_ops=work.target.custom_ops, threads=work.target.threads)
    for target in (on_cpu, work.target):
        try:
            return replace(as_given, target=target).outputs(2)
        except (InputsRejected, LimitReached):
            raise
        except RooflightError:
            continue
    return []


def first_accepted(spec: RunSpec, runner: Runner, attempt: Callable[[Workload], T]) -> tuple[Workload, T]:
    """Tries `attempt` on the model as given with each plausible set of inputs, until the model accepts one."""
    provider = find_provider(spec.provider)
    target = provider.configure(spec)
    runner.control.report("Reading the model")
    model = open_model(spec.model)
    path = _loadable(model, target, runner)
    rejected: list[tuple[InputPlan, InputsRejected]] = []
    for plan in plan_inputs(model, spec):
        if spec.share_kv:
            check_sharing(model, target, plan.cache_pairs)
        runner.control.report("Trying other inputs" if rejected else "Making inputs")
        work = Workload(spec, runner, provider, target, model, plan, path, runner.folder() / "feeds.npz")
        save_values(work.feeds, plan.feeds(spec.seed))
        try:
            return work, attempt(work)
        except InputsRejected as error:
            rejected.append((plan, error))
        except RooflightError as error:
            raise with_types(error, model.graph) from None
    raise _no_inputs_work(model, *rejected[0], len(rejected))


def _loadable(model: ModelFile, target: Target, runner: Runner) -> Path:
    """The user's own file, unless names had to change, or OpenVINO would refuse its weights for being a symlink."""
    places = {where.location for tensor in walk.tensors(model.proto.graph) if (where := weights.extent(tensor))}
    linked = any((model.folder / place).is_symlink() for place in places - {model.path.name})
    if not model.rewritten and not (linked and target.runtime == "openvino"):
        return model.path
    path = runner.folder() / "model.onnx"
    weights.save_model(model.proto, model.folder, path, single_file=False)
    return path


def _no_inputs_work(model: ModelFile, plan: InputPlan, error: InputsRejected, tries: int) -> RooflightError:
    """Names the inputs that lead to the node that failed."""
    graph = model.graph
    pending = [name for node in graph.nodes if f"'{node.name}'" in str(error) for name in node.inputs]
    upstream = set(pending)
    while pending:
        if producer := graph.producers.get(pending.pop()):
            pending += set(producer.inputs) - upstream
            upstream.update(producer.inputs)
    suspects = [info for info in plan.infos if info.name in upstream] or plan.infos
    listed = "; ".join(
        f"'{i.name}' {'x'.join(map(str, i.shape)) or 'scalar'} ({i.origin}, {i.values})" for i in suspects[:6]
    )
    others = f" {tries - 1} other guesses failed too." if tries > 1 else ""
    return RooflightError(
        f"{error}\nThe inputs that lead there: {listed or 'none'}.{others} "
        "Set sizes with --dim or --shape, or give real values with --inputs."
    )
