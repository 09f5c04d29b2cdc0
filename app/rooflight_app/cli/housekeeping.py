"""`rooflight samples`, `history` and `cache`, which list what this machine holds."""

from typing import Annotated

from typer import Option

from rooflight import limits, units
from rooflight_app.cli.options import AsJson
from rooflight_app.cli.output import print_json, print_table, say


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


def history(as_json: AsJson = False) -> None:
    """List the stored runs, newest first."""
    from msgspec.structs import asdict

    from rooflight.api.history import list_runs

    found = list_runs()
    if as_json:
        print_json([asdict(entry) for entry in found])
    elif not found:
        say("There are no runs yet. Try: rooflight profile sample:rope-fused")
    else:
        rows = (
            (e.id, e.model, e.first_input, e.provider, e.dtype, units.ms(e.latency_ms), str(e.problem or e.label))
            for e in found
        )
        print_table("Stored runs", ("id", "model", "first input", "provider", "dtype", "latency>", "name"), rows)


def cache(clear: Annotated[bool, Option("--clear", help="Empty it. Stored runs are not touched.")] = False) -> None:
    """Show or clear the cache of samples, uploads, converted models and ceilings."""
    from rooflight.api import cache

    if clear:
        cache.clear()
    folder, size_bytes = cache.usage()
    say(f"{folder} holds {units.size(size_bytes)}, of at most {units.size(limits.CACHE_BYTES)}.")
