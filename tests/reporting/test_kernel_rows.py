"""The JSON, the DataFrame, the CSV and the Chrome trace list the same kernels."""

import csv
import json

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.reporting.detail import kernel_facts
from rooflight.reporting.report import Report
from tests.reporting.synthetic import add, matmul, op, run_of

RELEASED_COLUMNS = """name op source_nodes provider compute_dtype timing time_ms bytes flops gbps bound efficiency
pattern share gflops memory_level stored_dtype module"""
RELEASED_KEYS = """name op source_nodes provider compute_dtype timing time_ms bytes flops gbps bound efficiency pattern
stored_dtype spread_ms unresolved calls level added module partition note"""


@pytest.fixture
def report():
    """P0's members were timed on their own (2 + 5 ms), and P1's were not (3 ms). One kernel is in neither (1 ms)."""
    kernels = [
        op("P0", "Partition", 6.5, (8,), (8,), timing="partition"),
        add(time_ms=2.0, timing="isolated", partition="P0"),
        matmul(time_ms=5.0, timing="isolated", partition="P0"),
        op("P1", "Partition", 3.0, (8,), (8,), timing="partition"),
        add("outside", 1.0),
    ]
    return Report(run_of(kernels))


def test_a_partition_and_its_members_are_counted_once_in_every_format(report, tmp_path):
    report.export(tmp_path / "kernels.csv")
    report.export(tmp_path / "trace.json")
    with (tmp_path / "kernels.csv").open(encoding="utf-8-sig", newline="") as file:
        csv_rows = list(csv.DictReader(file))
    for rows in (report.to_dict()["kernels"], report.kernels.to_dict("records"), csv_rows):
        assert [row["name"] for row in rows] == ["add", "matmul", "P1", "outside"]
        assert sum(float(row["time_ms"]) for row in rows) == 11
        assert sum(float(row["share"]) for row in rows) == pytest.approx(1)
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert sum(event.get("dur", 0) for event in events) == 11_000
    assert [(row["name"], row["time_ms"]) for row in report.to_dict()["partitions"]] == [("P0", 6.5)]
    assert "in 4 kernels" in report._repr_html_()


def test_released_columns_keep_their_order_and_released_keys_stay(report):
    assert list(report.kernels)[:18] == list(Report(run_of([])).kernels)[:18] == RELEASED_COLUMNS.split()
    summary = report.to_dict()
    assert all(set(RELEASED_KEYS.split()) <= set(row) for row in summary["kernels"] + summary["partitions"])


def test_a_kernel_that_may_be_in_several_partitions_names_them_all():
    run = run_of([add("unsure", possible_partitions=("P0", "P1")), add("sure", partition="P0"), add("outside")])
    assert [row["partition"] for row in Report(run).to_dict()["kernels"]] == ["P0 or P1", "P0", None]
    assert kernel_facts(analyse(run).kernels[0])["Op"] == "Add on cpu, in P0 or P1"
