"""How quickly the workbench answers, in a real browser, and how reading a run grows with its size."""

import statistics
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from benchmarks.common import model_path, print_table
from rooflight.analysis.advice.rules import advise
from rooflight.analysis.analyse import analyse
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.records.graph import Graph
from rooflight.records.spec import RunSpec
from rooflight.reporting import tables
from rooflight.reporting.blocks import DisplayOptions, View
from rooflight.reporting.charts.catalogue import RUN_CHARTS
from rooflight.store import runs
from tests.browser import driver

REPEATS = 3
# The control to click, and what is on the page only once the new view has been drawn.
CHANGES = {
    "Group by kernel": ("role=radio[name='Kernel']", "[aria-label='Time per op'] .ytick:has-text('· MatMul')"),
    "Group by module": ("role=radio[name='Module']", "[aria-label='Time per op'] .ytick:has-text('*')"),
    "Highlight bandwidth-bound": (
        "text=Highlight bandwidth-bound",
        "[aria-label=Roofline] .point[style*='fill-opacity: 0.2']",
    ),
    "Modules": ("role=tab[name='Modules']", "[aria-label=Modules] .slice"),
    "Timeline": ("role=tab[name='Timeline']", "[aria-label=Timeline] .bars"),
    "Latency": ("role=tab[name='Latency']", "[aria-label=Latency] .point"),
    "Memory": ("role=tab[name='Memory']", "[aria-label='Live activations'] .js-line"),
    "Back to the ops": ("role=tab[name='Ops']", "[aria-label=Roofline] .point"),
}


def first_chart_s(page):
    """From the click on Profile, which is made as soon as the button is there."""
    driver.button(page, "Profile").click()
    began = time.perf_counter()
    return until_s(page, f"{driver.CHART} .bars", began)


def after_loading_s(page, url):
    page.goto(url)
    return first_chart_s(page)


def after_going_back_s(page):
    driver.settle(page)
    page.get_by_role("link", name="Profile").first.click()
    driver.settle(page)
    return first_chart_s(page)


def until_s(page, selector, began):
    """Playwright's own waits back off, and would round up."""
    while not page.locator(selector).count():
        assert time.perf_counter() - began < 120, f"{selector} never came."
        time.sleep(0.1 if time.perf_counter() - began > 1 else 0.03)
    return time.perf_counter() - began


def change_s(page, control, drawn):
    driver.settle(page)
    assert page.locator(drawn).count() == 0, f"{drawn} is there before the click."
    target = page.locator(control).first
    target.hover()
    began = time.perf_counter()
    page.mouse.down()
    page.mouse.up()
    return until_s(page, drawn, began)


def in_the_browser(run):
    with tempfile.TemporaryDirectory() as home, driver.workbench(home) as server, sync_playwright() as playwright:
        page = driver.new_page(driver.start_chromium(playwright), height=1400)
        fresh = after_loading_s(page, server.url)
        again = [after_going_back_s(page) for _ in range(REPEATS)]
        reloaded = [after_loading_s(page, server.url) for _ in range(REPEATS)]
        rows = [
            ("Fresh install, ceilings included", f"{fresh:.1f}", 20),
            ("Again, in the same tab", f"{statistics.median(again):.1f}", 2),
            ("Again, after a reload", f"{statistics.median(reloaded):.1f}", 2),
        ]
        print_table("From the click to the first chart", ("State", "Time (s)", "Aim (s)"), rows)

        runs.save(run, Path(home, "runs", run.id + runs.SUFFIX))
        times = {name: [] for name in CHANGES}
        for _ in range(REPEATS):
            page.goto(f"{server.url}/results?run={run.id}")
            driver.wait_for_charts(page)
            for name, selectors in CHANGES.items():
                times[name].append(change_s(page, *selectors))
        rows = [(name, f"{statistics.median(each):.2f}", f"{max(each):.2f}") for name, each in times.items()]
        print_table(
            f"Changing the view of {len(run.kernels):,} kernels (aim: 1 s)",
            ("Change", "Median (s)", "Slowest (s)"),
            rows,
        )


def repeated(run, copies):
    """The same model several times over, each copy under names of its own."""
    kernels, nodes, values = [], [], {}
    for copy in range(copies):

        def own(names, copy=copy):
            return tuple(name and f"/copy{copy}{name}" for name in names)

        def operands(tensors, own=own):
            return tuple(tensor and replace(tensor, name=own([tensor.name])[0]) for tensor in tensors)

        for k in run.kernels:
            renamed = {
                "inputs": operands(k.inputs),
                "outputs": operands(k.outputs),
                "source_nodes": own(k.source_nodes),
            }
            kernels.append(replace(k, name=own([k.name])[0], **renamed))
        nodes += [
            replace(n, name=own([n.name])[0], inputs=own(n.inputs), outputs=own(n.outputs)) for n in run.graph.nodes
        ]
        values |= zip(own(run.graph.values), run.graph.values.values(), strict=True)
    ends = [
        tuple(f"/copy{copy}{name}" for copy in range(copies) for name in names)
        for names in (run.graph.inputs, run.graph.outputs)
    ]
    return replace(run, kernels=tuple(kernels), graph=Graph(tuple(nodes), *ends, values, run.graph.opsets))


def reading_s(run):
    began = time.perf_counter()
    analysis = analyse(run)
    advise(analysis)
    analysed = time.perf_counter()
    view = View(analysis, DisplayOptions(by="kernel"))
    tables.sortable(view.blocks)
    for chart in RUN_CHARTS.values():
        chart.draw(view).to_json()
    return analysed - began, time.perf_counter() - analysed


def growth(run):
    reading_s(run)  # imports are not what is measured
    rows = []
    for copies in (1, 3, 10):
        analysis_s, charts_s = reading_s(repeated(run, copies))
        count = copies * len(run.kernels)
        rows.append(
            (f"{count:,}", f"{analysis_s:.2f}", f"{charts_s:.2f}", f"{(analysis_s + charts_s) / count * 1e6:.0f}")
        )
    print_table(
        "Reading a run", ("Kernels", "Analysis and advice (s)", "All charts and the table (s)", "µs a kernel"), rows
    )


if __name__ == "__main__":
    smollm2 = measure(RunSpec(model_path("SmolLM2 torch"), phase="decode", tokens=128, runs=10), Control())
    in_the_browser(smollm2)
    growth(smollm2)
