"""`rooflight show`, `export` and `import`: results that were measured earlier, or elsewhere."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from rooflight_app.cli.options import AsJson, DramGbps, Gflops, Save
from rooflight_app.cli.profile import keep_and_print

StoredRun = Annotated[str, Argument(metavar="RUN", help="A run file, or the id of a stored run.")]


def show(
    run: StoredRun,
    by: Annotated[Literal["op", "pattern", "module", "kernel"], Option(help="How to group the kernels.")] = "op",
    top: Annotated[int, Option(min=1, metavar="N", help="Rows in each table.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Print a run."""
    from rooflight.store.history import find
    from rooflight_app.cli.report import print_run

    print_run(find(run), as_json, by, top)


def export(
    run: StoredRun, to: Annotated[str, Option(metavar="FILE", help="An .html page, a .csv or a .json Chrome trace.")]
) -> None:
    """Write a run as a page that opens offline, a spreadsheet, or a trace for Perfetto."""
    from rooflight.analysis.analyse import analyse
    from rooflight.models.files_read import files_read
    from rooflight.reporting.export.write import export as write
    from rooflight.store.history import find
    from rooflight.store.writer import Writer

    found = find(run)
    write(analyse(found), Path(to), Writer(lambda: [Path(run).expanduser(), *files_read(found.spec)]))


def import_trace(
    trace: Annotated[str, Argument(metavar="TRACE", help="ONNX Runtime's JSON profile, or msprof's op_summary CSV.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="The model, for complete costs.")] = None,
    dram_gbps: DramGbps = None,
    gflops: Gflops = None,
    save: Save = None,
    as_json: AsJson = False,
) -> None:
    """Open a profile that was recorded elsewhere."""
    from rooflight.experiments.import_trace.trace import import_trace
    from rooflight.models.files_read import files_read
    from rooflight.records.spec import RunSpec
    from rooflight.store.writer import Writer

    path = Path(trace).expanduser()
    run_file = Writer(lambda: [path, *files_read(RunSpec(model or ""))]).reserve(save) if save else None
    keep_and_print(import_trace(path, model, dram_gbps, gflops), run_file, as_json)
