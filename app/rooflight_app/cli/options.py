"""The arguments and options that several commands take, and how those for measuring become a `RunSpec`."""

from typing import Annotated

from typer import Argument, Option

from rooflight.api.parsing import parse_number, parse_pairs, parse_shape
from rooflight.records.spec import RunSpec

Model = Annotated[str, Argument(metavar="MODEL", help="An .onnx file, its folder or zip, or sample:NAME.")]
StoredRun = Annotated[str, Argument(metavar="RUN", help="A run file, or the id of a stored run.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else, on stdout.")]
Save = Annotated[str | None, Option(metavar="FILE", help="Also write the run to this file.")]
DramGbps = Annotated[float | None, Option(metavar="GB/S", help="Your own ceiling for DRAM bandwidth.")]
Gflops = Annotated[float | None, Option(metavar="GFLOP/S", help="Your own ceiling for fp32 arithmetic.")]
Repeated = list[str] | None
_PROVIDERS = "cpu, openvino, openvino-ep, directml, webgpu, cuda, tensorrt, cann, coreml, qnn, or ONNX Runtime's name."
_DTYPES = "as-is, fp32, fp16, bf16, fp8, fp8-e5m2, int8, int8-dynamic or int4."


def make_spec(
    provider: Annotated[str, Option(metavar="NAME", help=_PROVIDERS)] = "cpu",
    dtype: Annotated[str, Option(metavar="NAME", help=_DTYPES)] = "as-is",
    dim: Annotated[Repeated, Option(metavar="NAME=N", help="The size of a dynamic dimension.")] = None,
    shape: Annotated[Repeated, Option(metavar="INPUT=1x3x224x224", help="The shape of an input.")] = None,
    inputs: Annotated[
        Repeated,
        Option(metavar="[INPUT=]FILE", help="Real inputs: .npz, .npy, .pb, or a folder or zip of .npz."),
    ] = None,
    phase: Annotated[str | None, Option(metavar="prefill|decode", help="The phase of a decoder to measure.")] = None,
    tokens: Annotated[int | None, Option(metavar="N", help="N tokens at once, or one token after N cached.")] = None,
    share_kv: Annotated[bool, Option("--share-kv", help="Bind a decoder's past and present to one buffer.")] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the random inputs.")] = 0,
    metric: Annotated[str, Option(metavar="l2|cosine|top1|kl", help="How outputs are compared.")] = "l2",
    device: Annotated[str | None, Option(metavar="D", help="A device or adapter: see `rooflight providers`.")] = None,
    option: Annotated[Repeated, Option(metavar="KEY=VALUE", help="One of the provider's own options.")] = None,
    optimization: Annotated[
        str, Option(metavar="LEVEL", help="ONNX Runtime's graph optimisation: none, basic, extended or all.")
    ] = "all",
    python: Annotated[str | None, Option(metavar="PATH", help="An interpreter with your own runtime build.")] = None,
    custom_ops: Annotated[Repeated, Option(metavar="LIBRARY", help="A shared library of custom ops.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads for one inference.")] = None,
    on: Annotated[str | None, Option(metavar="NAME[,NAME]", help="Where to measure: see `rooflight lab list`.")] = None,
    interval: Annotated[float | None, Option(metavar="MS", help="Make one call every MS milliseconds.")] = None,
    runs: Annotated[
        int | None, Option(metavar="N", help="Time exactly N runs, and not until the median is precise.")
    ] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="The worker's time limit.")] = None,
    memory_limit: Annotated[float | None, Option(metavar="GB", help="The worker's memory limit.")] = None,
    dram_gbps: DramGbps = None,
    gflops: Gflops = None,
) -> RunSpec:
    """Declares the options for measuring, and returns them as a request that has no model yet."""
    sizes, shapes = parse_pairs(dim, "--dim", "NAME=N"), parse_pairs(shape, "--shape", "INPUT=1x3x224x224")
    return RunSpec(
        "",
        provider,
        dtype,
        dims={name: parse_number(text, f"--dim {name}") for name, text in sizes.items()},
        shapes={name: parse_shape(text, f"--shape {name}") for name, text in shapes.items()},
        inputs=tuple(inputs or ()),
        phase=phase,  # type: ignore[arg-type]  # checked with the rest of the request
        tokens=tokens,
        share_kv=share_kv,
        seed=seed,
        metric=metric,  # type: ignore[arg-type]
        device=device,
        options=parse_pairs(option, "--option", "KEY=VALUE", values_hold_equals=True),
        optimization=optimization,  # type: ignore[arg-type]
        python=python,
        custom_ops=tuple(custom_ops or ()),
        threads=threads,
        on=on,
        runs=runs,
        interval_ms=interval,
        timeout_s=timeout,
        memory_limit_gb=memory_limit,
        dram_gbps=dram_gbps,
        gflops=gflops,
    )
