"""`rooflight samples`, `history` and `cache`, which list what this machine holds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rooflight import limits, units
from rooflight_app.cli.options import AsJson
from rooflight_app.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from rooflight.api.types import Entry, ResultEntry


def samples(as_json: AsJson = False) -> None:
    """List the sample models."""
    from rooflight.api.models import list_samples, sample_source

    found = list_samples().values()
    if as_json:
        print_json([{"name": each.name, "summary": each.summary, "dims": each.dims} for each in found])
        return
    rows = (
        (sample_source(each.name), each.summary, " ".join(f"{name}={size}" for name, size in each.dims.items()))
        for each in found
    )
    print_table("Samples, built from seeded weights on first use", ("model", "what it is", "default sizes"), rows)


def history(
    results: Annotated[
        bool, Option("--results", help="List only the results, such as comparisons, sweeps and fixes.")
    ] = False,
    delete: Annotated[str | None, Option(metavar="ID", help="Delete a run or a result.")] = None,
    restore: Annotated[
        str | None, Option(metavar="ID", help=f"Undo a deletion of the last {limits.TRASH_DAYS} days.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the stored runs and results, newest first. With --json it lists the runs, unless you add --results."""
    from rooflight.api import history
    from rooflight.api.results import list_results

    if delete is not None:
        history.delete_existing(delete)
        say(f"Deleted. For {limits.TRASH_DAYS} days, this brings it back: rooflight history --restore {delete}")
    if restore is not None:
        history.restore(restore)
        say(f"Restored {restore}.")
    if delete is None and restore is None:
        _list([] if results else history.list_runs(), [] if as_json and not results else list_results(), as_json)


def _list(runs: Sequence["Entry"], results: Sequence["ResultEntry"], as_json: bool) -> None:
    from msgspec.structs import asdict

    if as_json:
        print_json([*map(asdict, runs), *(asdict(e) | {"warnings": list(map(str, e.warnings))} for e in results)])
        return
    if not runs and not results:
        say("There is nothing here yet. Try: rooflight profile sample:rope-fused")
    run_rows = (
        (e.id, e.model, e.first_input, e.provider, e.dtype, units.ms(e.latency_ms), str(e.problem or e.label))
        for e in runs
    )
    print_table("Stored runs", ("id", "model", "first input", "provider", "dtype", "latency>", "name"), run_rows)
    result_rows = ((e.id, e.label or e.model, e.problem or e.headline) for e in results)
    print_table("Stored results", ("id<", "name or model", "result"), result_rows)


def cache(clear: Annotated[bool, Option("--clear", help="Empty it. Stored runs are not touched.")] = False) -> None:
    """Show or clear the cache of samples, uploads, converted models and ceilings."""
    from rooflight.api import cache

    if clear:
        cache.clear()
    folder, size_bytes = cache.usage()
    say(f"{folder} holds {units.size(size_bytes)}, of at most {units.size(limits.CACHE_BYTES)}.")
    if clear and size_bytes:
        say("What is left are the uploaded and unzipped files of stored runs. Delete those runs to free it.")
