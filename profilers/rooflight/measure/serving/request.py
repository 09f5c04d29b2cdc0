"""What `throughput` and `generate` both refuse, and how both record what ran."""

from collections.abc import Iterable

from msgspec.structs import replace

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import provider_info
from rooflight.errors import RooflightError
from rooflight.execution.worker.session import SessionInfo
from rooflight.measure.checks import check_spec
from rooflight.measure.profile import stored_spec, with_device_name
from rooflight.models.fingerprint import model_info
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Accuracy
from rooflight.records.serving import Variant
from rooflight.records.spec import RunSpec

_WIDENED = "This provider computes most ops in fp32, with Casts around them. A profile shows what each op computes in."


def check_served(spec: RunSpec, command: str) -> None:
    check_spec(spec)
    if spec.on:
        template = "{command} measures only on this machine. Leave out {--on}, and run it on the machine that you mean."
        raise RooflightError("not-in-the-lab", template, command=command)
    if spec.interval_ms:
        template = (
            "{command} makes each call as soon as the last has ended. Leave out {--interval}, or give it to a profile."
        )
        raise RooflightError("cannot-be-paced", template, command=command)


def check_counts(flag: str, counts: Iterable[int], limit: int) -> None:
    for count in counts:
        if not 1 <= count <= limit:
            raise RooflightError(
                "count-out-of-range",
                "{setting} must be from 1 to {limit:count}, and is {count:count}.",
                setting=diagnostic("setting", f"{{{flag}}}"),
                limit=limit,
                count=count,
            )


def variant_of(
    prepared: PreparedModel, context: ExecutionContext, info: SessionInfo, accuracy: Accuracy | None = None
) -> Variant:
    model, conversion = prepared.model, prepared.conversion
    provider = with_device_name(provider_info(context, info))
    if context.provider.is_fallback and conversion.stored == "float16":
        conversion = replace(conversion, notes=(*conversion.notes, _WIDENED))
    return Variant(stored_spec(prepared, context), model_info(model), provider, conversion, accuracy)
