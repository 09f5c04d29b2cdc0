"""`rooflight confirm`: test a verdict by experiment."""

import sys
from typing import Annotated

from typer import Option

from rooflight_app.cli.options import AsJson, StoredRun
from rooflight_app.cli.output import printable


def confirm(
    run: StoredRun,
    kernel: Annotated[str | None, Option(metavar="NAME", help="A kernel, or a node of the model.")] = None,
    pattern: Annotated[str | None, Option(metavar="KIND", help="A pattern, such as rotary_embedding.")] = None,
    save_model: Annotated[
        str | None, Option(metavar="FILE", help="Also write it as a small model with inputs.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a kernel or a pattern alone, beside a plain copy of its bytes, to see whether bandwidth is its limit."""
    from rooflight.api import confirming, runs
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.results import print_result

    opened = runs.open_run(run)
    kernel_indices = confirming.select_kernels(opened.analysis, kernel, pattern)
    if save_model:  # This comes first, so that a kernel which cannot be confirmed can still be saved.
        with progress_bar() as control:
            files = confirming.save_reproducer(opened, kernel_indices, save_model, control)
        print(f"Wrote {printable(' and '.join(map(str, files)))}", file=sys.stderr)
    with progress_bar() as control:
        confirmation = confirming.confirm(opened.analysis, kernel_indices, control)
    print_result(confirmation, as_json)
