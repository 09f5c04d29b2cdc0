"""`rooflight throughput` and `rooflight generate`: a model as it is served."""

from typing import Annotated

from msgspec.structs import replace
from typer import Argument, Context, Exit, Option

from rooflight.api.parsing import parse_names, parse_numbers
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson, Model, Repeated
from rooflight_app.cli.sweep import EXIT_INTERRUPTED

Dtypes = Annotated[str, Option(metavar="X,Y", help="One dtype, or several.")]


def throughput(
    context: Context,
    model: Model,
    max_p99: Annotated[float | None, Option(metavar="MS", help="The limit on the best setting's p99.")] = None,
    dtype: Dtypes = "as-is",
    batch: Annotated[str | None, Option(metavar="1,8,32", help="Batch sizes, in place of the search's own.")] = None,
    threads: Annotated[str | None, Option(metavar="1,2,4", help="Threads for one call, likewise.")] = None,
    concurrency: Annotated[str | None, Option(metavar="1,2,4", help="Numbers of callers, likewise.")] = None,
    runs: Annotated[int | None, Option(metavar="N", help="Measure each setting once, for at least N calls.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find the batch, threads and concurrency with the most items a second. Ctrl-C keeps the finished settings."""
    from rooflight.api import serving
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.results import print_result

    axes = serving.Axes(
        parse_names(dtype),
        parse_numbers(batch, "--batch"),
        parse_numbers(threads, "--threads"),
        parse_numbers(concurrency, "--concurrency"),
    )
    with progress_bar() as control:
        result = serving.throughput(replace(spec_from(context, model), runs=runs), axes, max_p99, control)
    print_result(result, as_json)
    if result.interrupted:
        raise Exit(EXIT_INTERRUPTED)


def generate(
    context: Context,
    models: Annotated[list[str], Argument(metavar="MODEL...", help="A decoder with a KV cache, or several.")],
    tokens: Annotated[
        int | None, Option(metavar="N", help="The length of a random prompt (128), or the most of a real one.")
    ] = None,
    new_tokens: Annotated[int | None, Option(metavar="M", help="The length of the answer (128).")] = None,
    prompt: Annotated[
        Repeated,
        Option(metavar="TEXT", help="A prompt, if a tokenizer.json lies beside the model. Repeat it for more."),
    ] = None,
    dtype: Dtypes = "as-is",
    runs: Annotated[int | None, Option(metavar="N", help="Time exactly N answers.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time a decoder's whole answer. With several models or dtypes and real prompts, compare their predictions."""
    from rooflight.api import serving
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.results import print_result

    request = serving.GenerateRequest(models, parse_names(dtype), prompt or (), new_tokens)
    with progress_bar() as control:
        result = serving.generate(replace(spec_from(context, ""), tokens=tokens, runs=runs), request, control)
    print_result(result, as_json)
