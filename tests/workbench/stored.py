"""Stores synthetic runs and results, for tests of the pages that show them."""

from datetime import UTC, datetime, timedelta
from itertools import count

from msgspec.structs import replace

from rooflight.api import results
from rooflight.api.result_bodies import ComparisonBody, FixBody, SweepBody, new_entry
from rooflight.models.describe import describe
from rooflight.store import history
from tests.graphs import model, node, value
from tests.reporting.synthetic import CEILINGS, add, matmul, run_of
from tests.runs import kernel, synthetic_run

_seconds = count()


def keep(name, kernels=None, **fields):
    """Stores a run, which is newer than each that this stored before."""
    created = datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_seconds))
    run = run_of(kernels or [add("/enc/sum"), matmul("/dec/product")], name, created=created.isoformat(), **fields)
    history.keep(run)
    return run


def keep_attention():
    """Stores two layers of unfused attention, whose kernels 1 and 4 are the Softmaxes, and then a Relu."""
    nodes = []
    for layer, given in enumerate(["x", "y0"]):
        scores, weights, scope = f"s{layer}", f"p{layer}", f"/layers.{layer}/attn"
        nodes += [
            node("MatMul", f"{given} {given}", scores, f"{scope}/MatMul"),
            node("Softmax", scores, weights, f"{scope}/Softmax"),
            node("MatMul", f"{weights} {given}", f"y{layer}", f"{scope}/MatMul_1"),
        ]
    nodes.append(node("Relu", "y1", "z", "/head/Relu"))
    kernels = [
        kernel(each.name, each.op_type, 7.0 - i, " ".join(each.input), each.output[0]) for i, each in enumerate(nodes)
    ]
    graph = describe(model(nodes, [value("x", [4, 4])], [value("z", [4, 4])]))
    run = synthetic_run(kernels, graph=graph, ceilings=CEILINGS)
    history.keep(run)
    return run


def keep_race(runs, change):
    """Stores a race whose verdict is `change`, whatever the runs' own latencies say. Returns its id."""
    entry = new_entry("race", str(change), (), runs)
    results.store(entry, ComparisonBody((change,)), runs)
    return entry.id


def keep_sweep(sweep):
    runs = [cell.analysis.run for cell in sweep.cells if cell.analysis]
    entry = new_entry("sweep", "A synthetic sweep.", (), runs)
    results.store(entry, SweepBody.of(sweep), runs)
    return entry.id


def keep_fix(report, run, **request):
    entry = new_entry("fix", report.headline, (), [run])
    results.store(entry, FixBody(replace(report, id=entry.id), run.model, run.spec.model, **request), [run])
    return entry.id
