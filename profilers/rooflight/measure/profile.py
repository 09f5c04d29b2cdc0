"""From a request to a `Run`, which has no ceilings yet."""

from msgspec.structs import replace

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation, observe
from rooflight.execution import machine
from rooflight.execution.worker.target import Target
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.measure.prepare import find_inputs
from rooflight.measure.startup import with_cached_start
from rooflight.models.fingerprint import model_info
from rooflight.models.inputs.files import absolute_entries
from rooflight.models.prepared import PreparedModel
from rooflight.models.samples import find_sample
from rooflight.records.graph import Graph
from rooflight.records.run import Accuracy, Run
from rooflight.records.spec import RunSpec
from rooflight.store.paths import user_path


def record_run(
    context: ExecutionContext, check_outputs: bool, metric_function: MetricFunction | None = None
) -> tuple[PreparedModel, Run]:
    """A converted model's outputs are always checked against those of the model as given; others only on request."""
    dtype, metric = context.spec.dtype, metric_function or context.spec.metric
    if dtype == "as-is" and not check_outputs and metric == "l2":
        prepared, observation = find_inputs(context, lambda prepared: _observe(prepared, context))
        return prepared, _as_run(prepared, context, observation, None)
    from rooflight.measure.accuracy.run_accuracy import RunAccuracy  # A plain profile needs neither.
    from rooflight.measure.convert import convert

    given, reference = find_inputs(context, lambda prepared: RunAccuracy(prepared, context, metric))
    prepared = given if dtype == "as-is" else convert(given, context, dtype)
    accuracy = reference.measure(prepared)
    return prepared, _as_run(prepared, context, _observe(prepared, context), accuracy)


def with_absolute_paths(spec: RunSpec, graph: Graph, target: Target) -> RunSpec:
    """Returns the request as it is stored, so that it names the same files from any working folder."""
    return replace(
        spec,
        model=spec.model if find_sample(spec.model) else str(user_path(spec.model)),
        inputs=absolute_entries(spec.inputs, graph),
        custom_ops=target.custom_ops if spec.custom_ops else (),
        python=spec.python and target.python,
    )


def _observe(prepared: PreparedModel, context: ExecutionContext) -> Observation:
    if context.provider.timing == "kernel":
        return with_cached_start(prepared, context, observe(prepared, context))
    from rooflight.measure.device import observe_by_replay  # only this path needs to edit graphs

    return with_cached_start(prepared, context, observe_by_replay(prepared, context, keep_outputs=False))


def _as_run(
    prepared: PreparedModel, context: ExecutionContext, observation: Observation, accuracy: Accuracy | None
) -> Run:
    model = prepared.model
    spec = context.spec if find_sample(context.spec.model) else replace(context.spec, model=str(model.path))
    return Run(
        with_absolute_paths(spec, model.graph, context.target),
        model_info(model),
        replace(observation.provider, device=observation.provider.device or machine.cpu_name()),
        observation.kernels,
        observation.latencies_ms,
        graph=model.graph,
        inputs=prepared.plan.infos,
        model_tensors=observation.model_tensors,
        decoding=prepared.plan.decoding,
        conversion=prepared.conversion,
        accuracy=accuracy,
        environment=machine.environment(),
        startup=observation.startup,
        peak_memory_bytes=observation.peak_memory_bytes,
        memory=observation.memory,
        warnings=(*prepared.plan.warnings, *observation.warnings),
    )
