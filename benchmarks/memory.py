"""Reported memory against a bare script's, and the time to open the graph: `python -m benchmarks.memory MODELS_DIR`."""

import statistics
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.commands import run, save_inputs
from benchmarks.common import model_path, print_table
from benchmarks.workbench import change_s, until_s
from rooflight.backends.onnxruntime import remembered
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.records.spec import RunSpec
from rooflight.reporting.report import Report
from rooflight.store import cache, runs
from rooflight.store.home import scratch
from tests.browser import driver

REPEATS = 5
SMOLLM2 = "SmolLM2 torch"


def profiled(model, provider="cpu"):
    return measure(RunSpec(model, provider, runs=10), Control())


def memory_rows():
    for name in ("MiniLM", SMOLLM2):
        for provider in ("cpu", "openvino"):
            model = model_path(name)
            ours = zip(*(reported_bytes(model, provider) for _ in range(REPEATS)), strict=True)
            bare = zip(*(bare_bytes(model, provider) for _ in range(REPEATS)), strict=True)
            yield name, provider, *map(compared, ours, bare)


def reported_bytes(model, provider):
    """Forgets the cached figures first, so that each repeat is a measurement."""
    for path in (cache.root() / remembered.KIND).glob("*/value.json"):
        path.unlink()
    measured = profiled(model, provider)
    return measured.memory.after_load_bytes, measured.memory.after_first_run_bytes, measured.peak_memory_bytes


def bare_bytes(model, provider):
    with scratch() as folder:
        done = run(
            sys.executable, Path(__file__).with_name("bare_memory.py"), provider, model, save_inputs(model, folder)
        )
    assert done.ok
    return tuple(map(int, done.output.split()))


def compared(ours, bare):
    """Shows the ranges too, as one script's memory can differ by a quarter from one process to the next."""
    ranges = " / ".join(f"{min(side) / 1e6:,.0f}–{max(side) / 1e6:,.0f} MB" for side in (ours, bare))
    return f"{statistics.median(ours) / statistics.median(bare):.2f} ({ranges})"


def graph_rows():
    models = {SMOLLM2: model_path(SMOLLM2), "SmolLM2 dynamo": model_path("SmolLM2 dynamo")}
    for name, model in models.items():
        measured = profiled(model)
        yield name, f"{len(measured.kernels):,}", *(f"{seconds:.2f} s" for seconds in times_to_open_s(measured))


def times_to_open_s(measured):
    """Times the first click on the workbench's tab, and the offline report from its request to its drawn graph."""
    with scratch() as home, driver.workbench(home) as server, sync_playwright() as playwright:
        browser = driver.start_chromium(playwright)
        (home / "runs").mkdir(exist_ok=True)
        runs.save(measured, home / "runs" / (measured.id + runs.SUFFIX))
        page = driver.new_page(browser, height=1400)
        page.goto(f"{server.url}/results?run={measured.id}")
        driver.wait_for_charts(page)
        workbench_s = change_s(page, "role=tab[name='Graph']", ".rg-node")
        page.close()
        Report(measured).export(home / "report.html")
        return workbench_s, statistics.median(offline_s(browser, home / "report.html") for _ in range(REPEATS))


def offline_s(browser, path):
    page, began = driver.new_page(browser), time.perf_counter()
    page.goto(path.as_uri(), wait_until="commit")
    seconds = until_s(page, ".rg-node", began)
    page.close()
    return seconds


if __name__ == "__main__":
    print_table(
        f"Reported / bare script, medians of {REPEATS}",
        ("model", "provider", "after load", "after the first run", "peak"),
        memory_rows(),
    )
    print_table("Opening the graph", ("model", "kernels", "workbench tab", "offline report"), graph_rows())
