"""What a throughput search measures and skips, on a synthetic machine whose times follow a formula."""

import itertools

import pytest

from rooflight.errors import RooflightError
from rooflight.experiments.throughput.grid import Axes, Cores, layouts
from rooflight.experiments.throughput.results import best_of
from rooflight.experiments.throughput.search import FIRST_LOOK, Search
from rooflight.records.serving import LoadCell, Setting

CORES = Cores(16, 16)


def synthetic_cell(setting, luck=1.0, tail=1.2):
    """A call has a fixed cost and a serial part, and callers slow each other a little."""
    call_ms = (6 + setting.batch * (1 + 19 / setting.threads)) * (1 + 0.01 * setting.concurrency) / luck
    calls = 1000 * setting.concurrency
    return LoadCell(setting, calls, call_ms, call_ms, call_ms * tail, call_ms * 2, 1, 1, 0)


def searched(measure, limit_ms=None, axes=None, cores=CORES):
    axes = axes or Axes()
    search = Search(measure, axes, limit_ms, None)
    search.walk("as-is", layouts(axes, cores, on_cpu=True, has_streams=False), axes.batches)
    search.look_again()
    return search


@pytest.mark.parametrize("limit_ms", [None, 400, 60, 20])
def test_it_finds_the_best_of_the_full_grid_and_skips_most(limit_ms):
    powers = [2**power for power in range(9)]
    grid = [
        synthetic_cell(Setting("as-is", batch, threads, callers, sessions))
        for batch, threads, callers in itertools.product(powers, powers[:5], powers[:5])
        for sessions in {1, callers}
        if threads * callers <= 16
    ]

    def measure(setting, window):
        """Callers of one session share its threads."""
        overloaded = max(1, setting.threads * setting.concurrency / 16)
        return synthetic_cell(setting, luck=1 / overloaded)

    search = searched(measure, limit_ms)
    full = max(cell.items_per_s for cell in grid if cell.p99_ms <= (limit_ms or 1e9))
    assert best_of(search.cells.values(), limit_ms).items_per_s > 0.97 * full
    assert len(search.cells) < len(search.skipped)


def test_a_lucky_first_look_does_not_win():
    lucky = Setting("as-is", 1, 2, 1, 1)

    def measure(setting, window):
        return synthetic_cell(setting, luck=3 if (setting, window) == (lucky, FIRST_LOOK) else 1)

    best = best_of(searched(measure, axes=Axes(batches=[1, 8]), cores=Cores(2, 2)).cells.values(), None)
    assert (best.setting.batch, best.setting.concurrency) == (8, 2)


def test_one_slow_call_does_not_rule_a_setting_out():
    def measure(setting, window):
        return synthetic_cell(setting, tail=9 if setting.batch == 4 and window == FIRST_LOOK else 1.1)

    search = searched(measure, 100, Axes(batches=[1, 4], threads=[1], concurrency=[1]))
    assert best_of(search.cells.values(), 100).setting.batch == 4


def test_what_the_user_lists_is_measured_even_if_it_cannot_win():
    search = searched(lambda setting, _: synthetic_cell(setting), 1, Axes((), [1, 64], [4], [1, 3]), Cores(2, 2))
    expected = {(batch, 4, *callers) for batch in (1, 64) for callers in ((1, 1), (3, 1), (3, 3))}
    assert {(each.batch, each.threads, each.concurrency, each.sessions) for each in search.cells} == expected


def test_a_batch_that_fails_ends_the_larger_ones():
    def measure(setting, window):
        if setting.batch >= 4:
            raise RooflightError("out-of-memory", "There is no room.")
        return synthetic_cell(setting)

    search = searched(measure, cores=Cores(1, 1))
    assert [each.batch for each in search.cells] == [1, 2]
    assert [(each.setting.batch, str(each.why)) for each in search.failed] == [(4, "There is no room.")]
    assert search.skipped[0].setting.batch == 8


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {(1, 1, 1), (1, 2, 1), (1, 2, 2), (2, 1, 1)}),
        ({"has_streams": True}, {(1, 1, 1), (1, 2, 1), (2, 1, 1)}),
        ({"axes": Axes(concurrency=[8])}, {(1, 8, 1), (1, 8, 8)}),
        ({"on_cpu": False}, {(None, 1, 1), (None, 2, 1), (None, 2, 2), (None, 4, 1), (None, 4, 4)}),
    ],
)
def test_the_layouts_of_two_cores(options, expected):
    defaults = {"axes": Axes(), "cores": Cores(2, 2), "on_cpu": True, "has_streams": False}
    assert set(layouts(**defaults | options)) == expected


def test_layouts_fill_cores_that_are_no_power_of_two():
    assert {(4, 3, 3), (6, 2, 2), (1, 24, 1), (2, 6, 6)} <= set(layouts(Axes(), Cores(12, 24), True, False))
