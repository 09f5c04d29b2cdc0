"""The options that every measuring command takes, and how they become a `RunSpec`."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from rooflight.errors import RooflightError

if TYPE_CHECKING:
    from rooflight.records.spec import RunSpec

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else, on stdout.")]
Save = Annotated[str | None, Option(metavar="FILE", help="Also write the run to this file.")]
DramGbps = Annotated[float | None, Option(metavar="GB/S", help="Your own ceiling for DRAM bandwidth.")]
Gflops = Annotated[float | None, Option(metavar="GFLOP/S", help="Your own ceiling for fp32 arithmetic.")]
Several = list[str] | None
_PROVIDERS = "cpu, openvino, openvino-ep, directml, webgpu, cuda, cann, or any ONNX Runtime provider's name."
_DTYPES = "as-is, fp32, fp16, bf16, fp8, fp8-e5m2, int8, int8-dynamic or int4."


def _spec(
    model: Annotated[str, Argument(metavar="MODEL", help="An .onnx file, its folder or zip, or sample:NAME.")] = "",
    provider: Annotated[str, Option(metavar="NAME", help=_PROVIDERS)] = "cpu",
    dtype: Annotated[str, Option(metavar="NAME", help=_DTYPES)] = "as-is",
    dim: Annotated[Several, Option(metavar="NAME=N", help="The size of an open dimension.")] = None,
    shape: Annotated[Several, Option(metavar="INPUT=1x3x224x224", help="The shape of an input.")] = None,
    inputs: Annotated[Several, Option(metavar="[INPUT=]FILE", help="Real inputs: .npz, .npy or .pb.")] = None,
    phase: Annotated[str | None, Option(metavar="prefill|decode", help="What a decoder is to do.")] = None,
    tokens: Annotated[int | None, Option(metavar="N", help="N tokens at once, or one token after N cached.")] = None,
    share_kv: Annotated[bool, Option("--share-kv", help="Bind a decoder's past and present to one buffer.")] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the random inputs.")] = 0,
    device: Annotated[str | None, Option(metavar="D", help="A device or adapter: see `rooflight providers`.")] = None,
    option: Annotated[Several, Option(metavar="KEY=VALUE", help="One of the provider's own options.")] = None,
    optimization: Annotated[str, Option(metavar="LEVEL", help="ONNX Runtime's: none, basic, extended or all.")] = "all",
    python: Annotated[str | None, Option(metavar="PATH", help="An interpreter with your own runtime build.")] = None,
    custom_ops: Annotated[Several, Option(metavar="LIBRARY", help="A shared library of custom ops.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads for one inference.")] = None,
    runs: Annotated[
        int | None, Option(metavar="N", help="Exactly N timed runs, not until the figure is tight.")
    ] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="The worker's time limit.")] = None,
    memory_limit: Annotated[float | None, Option(metavar="GB", help="The worker's memory limit.")] = None,
    dram_gbps: DramGbps = None,
    gflops: Gflops = None,
) -> "RunSpec":
    from rooflight.records.spec import RunSpec

    return RunSpec(
        model,
        provider,
        dtype,
        dims={name: whole_number(size, f"--dim {name}") for name, size in pairs(dim, "--dim", "NAME=N").items()},
        shapes={name: _shape(name, text) for name, text in pairs(shape, "--shape", "INPUT=1x3x224x224").items()},
        inputs=tuple(inputs or ()),
        phase=phase,  # type: ignore[arg-type]  # checked with the rest of the request
        tokens=tokens,
        share_kv=share_kv,
        seed=seed,
        device=device,
        options=pairs(option, "--option", "KEY=VALUE", split=str.partition),
        optimization=optimization,  # type: ignore[arg-type]
        python=python,
        custom_ops=tuple(custom_ops or ()),
        threads=threads,
        runs=runs,
        timeout_s=timeout,
        memory_limit_gb=memory_limit,
        dram_gbps=dram_gbps,
        gflops=gflops,
    )


def takes_spec(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the shared options, as its first argument. Those that it declares itself are left to it."""
    own = dict(list(inspect.signature(command).parameters.items())[1:])
    shared = {name: each for name, each in inspect.signature(_spec).parameters.items() if name not in own}
    if "model" in shared:
        shared["model"] = shared["model"].replace(default=inspect.Parameter.empty)

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        command(_spec(**{name: given[name] for name in shared}), **{name: given[name] for name in own})

    parameters = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in (*shared.values(), *own.values())]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapped


def pairs(
    texts: Several, flag: str, form: str, split: Callable[[str, str], tuple[str, str, str]] = str.rpartition
) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, equals, value = split(text, "=")
        if not name or not equals:
            raise RooflightError(f"{flag} takes {form}, and got '{text}'.")
        found[name] = value
    return found


def listed(text: str | None) -> list[str]:
    return [part.strip() for part in (text or "").split(",") if part.strip()]


def whole_number(text: str, what: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,18}\s*", text):
        raise RooflightError(f"{what} takes a whole number, and got '{text}'.")
    return int(text)


def _shape(name: str, text: str) -> tuple[int, ...]:
    sizes = re.split("[xX×,]", text.strip("[]() ")) if text.strip("[]() ") else []
    return tuple(whole_number(size, f"Each size in --shape {name}") for size in sizes)
