"""`rooflight show`, `export` and `import`: results that were measured earlier, or elsewhere."""

import sys
from typing import Annotated, Literal

from typer import Argument, Option

from rooflight.errors import RooflightError
from rooflight_app.cli.options import AsJson, DramGbps, Save
from rooflight_app.cli.output import printable

Stored = Annotated[str, Argument(metavar="ID", help="A run file, or an id that `rooflight history` lists.")]
_EXPORT_HELP = "An .html page or .md Markdown. For a run, also a .csv, a .json Chrome trace or a .graph.json."


def show(
    run: Stored,
    by: Annotated[
        Literal["op", "pattern", "module", "line", "kernel"], Option(help="How to group the kernels.")
    ] = "op",
    depth: Annotated[
        int | None,
        Option(min=1, metavar="N", help="With --by module, sum all that lies beneath the modules at this depth."),
    ] = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Rows in each table.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Print a run, or a stored result, such as a comparison, a sweep or a fix."""
    from rooflight.api.exporting import open_any
    from rooflight.api.runs import OpenedRun
    from rooflight_app.cli.report import print_run
    from rooflight_app.cli.results import print_result

    if depth is not None and by != "module":
        raise RooflightError(
            "depth-without-module", "Only modules have a depth. Add --by module, or leave out --depth."
        )
    opened = open_any(run)
    if isinstance(opened, OpenedRun):
        print_run(opened, as_json, by, top, depth)
        return
    print_result(opened.value, as_json)
    for missing in opened.missing:
        print(f"note: {printable(str(missing))}", file=sys.stderr)


def export(run: Stored, to: Annotated[str, Option(metavar="FILE", help=_EXPORT_HELP)]) -> None:
    """Write a run, or a stored result, as a report for other people or tools."""
    from rooflight.api import exporting

    exporting.export(exporting.open_any(run), to)


def import_trace(
    trace: Annotated[str, Argument(metavar="TRACE", help="From ONNX Runtime, trtexec, benchmark_app or Ascend.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="The model that was traced.")] = None,
    dram_gbps: DramGbps = None,
    gflops: Annotated[
        str | None,
        Option(metavar="GFLOP/S", help="That machine's fp32 peak, or one for each dtype: fp32=19500,fp16=312000."),
    ] = None,
    save: Save = None,
    as_json: AsJson = False,
) -> None:
    """Open a profile that was recorded elsewhere."""
    from rooflight.api import traces
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.report import print_run, printing_unsaved_run

    with printing_unsaved_run(as_json), progress_bar() as control:
        opened = traces.import_trace(trace, control, model=model, dram_gbps=dram_gbps, gflops=gflops, save=save)
    print_run(opened, as_json)
