"""`rooflight show`, `export` and `import`: results that were measured earlier, or elsewhere."""

from typing import Annotated, Literal

from typer import Argument, Option

from rooflight.errors import RooflightError
from rooflight_app.cli.options import AsJson, DramGbps, Gflops, Save, StoredRun


def show(
    run: StoredRun,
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
    """Print a run."""
    from rooflight.api import runs
    from rooflight_app.cli.report import print_run

    if depth is not None and by != "module":
        raise RooflightError(
            "depth-without-module", "Only modules have a depth. Add --by module, or leave out --depth."
        )
    print_run(runs.open_run(run), as_json, by, top, depth)


def export(
    run: StoredRun,
    to: Annotated[str, Option(metavar="FILE", help="An .html page, a .csv, a .json Chrome trace or a .graph.json.")],
) -> None:
    """Write a run as a page that opens offline, a spreadsheet, a trace for Perfetto or a graph for Model Explorer."""
    from rooflight.api import runs

    runs.export(runs.open_run(run), to)


def import_trace(
    trace: Annotated[str, Argument(metavar="TRACE", help="ONNX Runtime's JSON profile, or msprof's op_summary CSV.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="The model that was traced.")] = None,
    dram_gbps: DramGbps = None,
    gflops: Gflops = None,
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
