"""A seeded random walk over the pages. After each step, the page, its URL and the store must agree."""

import random
import re
from string import ascii_uppercase
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from rooflight.api import history
from rooflight.experiments.compare.results import Change
from tests.browser import driver
from tests.browser.driver import button, close_drawer, settle, tick
from tests.reporting.synthetic import add, matmul
from tests.workbench.stored import keep, keep_race

SEED, STEPS = 15, 45
MAX_RUNS = 8  # The table shows this many without scrolling.
KERNELS = ("product", "sum")  # They are in the table's order, the slowest first.


class Walk:
    """A browser's tab, beside a model of what is stored, what is ticked, and where the tab has been."""

    def __init__(self, page, rng):
        self.page, self.rng = page, rng
        self.names, self.deleted, self.ticked, self.trail = {}, set(), set(), []
        self.listed = []  # the runs that were stored when the page was last drawn, newest first
        runs = [self.store_from_outside() for _ in range(3)]
        self.race = keep_race(runs[:2], Change(10.0, 5.0, 0.05, "faster", interleaved=True))

    @property
    def path(self):
        return urlsplit(self.page.url).path.strip("/")

    @property
    def query(self):
        return parse_qs(urlsplit(self.page.url).query)

    @property
    def stored(self):
        return [run_id for run_id in reversed(self.names) if run_id not in self.deleted]

    def choices(self):
        """Returns the steps that can be taken now. The more often one is listed, the likelier it is."""
        steps = [self.reload, *[self.go_back] * 2 * (len(self.trail) > 1)]
        if len(self.stored) < MAX_RUNS:
            steps.append(self.store_from_outside)
        if self.page.get_by_role("dialog").count():
            return [*steps, self.close_detail, self.close_detail]
        if self.page.get_by_role("alert").count():
            return [*steps, self.restore, self.restore]
        steps.append(self.navigate)
        if self.path == "history":
            steps += [self.tick_run] * 4 * bool(self.listed) + [self.open_race]
            steps += [self.open_ticked] * 4 * bool(self.ticked)
            return steps + [self.delete_ticked] * 3 * (0 < len(self.ticked) < len(self.stored))
        if self.path == "results":
            steps += [self.switch_tab]
            return steps + ([] if "view" in self.query else [self.select_op, self.select_op, self.search])
        return steps + [self.open_side] * 3 * bool(self.query)

    def take(self, step):
        step()
        if step != self.store_from_outside:
            settle(self.page)
            self.listed = self.stored
        if self.trail[-1:] != [self.page.url]:
            self.trail.append(self.page.url)
        self.check()

    def store_from_outside(self):
        name = f"net{len(self.names)}x"
        run = keep(name, [matmul(f"/{name}/product"), add(f"/{name}/sum")])
        self.names[run.id] = name
        return run

    def reload(self):
        self.page.reload()
        self.ticked.clear()
        settle(self.page)
        assert self.page.url == self.trail[-1]

    def go_back(self):
        self.trail.pop()
        self.page.go_back()
        settle(self.page)
        assert self.page.url == self.trail[-1]

    def navigate(self):
        title = self.rng.choice([each for each in ("Results", "History", "History") if each.lower() != self.path])
        self.page.get_by_test_id("stTopNavLink").filter(has_text=title).click()
        self.page.wait_for_url(f"**/{title.lower()}*")

    def open_race(self):
        self.page.goto(f"/compare?result={self.race}")
        self.ticked.clear()

    def tick_run(self):
        row = self.rng.randrange(len(self.listed))
        self.ticked ^= {self.listed[row]}
        tick(self.page, row)

    def open_ticked(self):
        oldest_first = [run_id for run_id in self.names if run_id in self.ticked]
        one = len(oldest_first) == 1
        button(self.page, "Open" if one else "Compare").click()
        self.page.wait_for_url("**/results?*" if one else "**/compare?*")
        assert self.query == {"run" if one else "runs": oldest_first}
        self.ticked.clear()

    def delete_ticked(self):
        button(self.page, "Delete").click()
        dialog = self.page.get_by_role("dialog")
        for run_id in self.ticked:
            expect(dialog).to_contain_text(self.names[run_id])
        dialog.get_by_role("button", name="Delete").click()
        expect(button(self.page, "Undo")).to_be_visible()
        expect(dialog).to_have_count(0)
        self.deleted |= self.ticked
        self.ticked = set()

    def restore(self):
        self.deleted.remove(next(each for each in self.named_runs() if each in self.deleted))
        button(self.page, "Restore it").first.click()

    def switch_tab(self):
        self.page.get_by_role("tab", name="Ops" if "view" in self.query else "Latency").click()

    def search(self):
        self.page.get_by_placeholder("Search names and ops").fill("" if "search" in self.query else "sum")
        self.page.wait_for_url(lambda url: url != self.trail[-1])

    def select_op(self):
        tick(self.page, self.rng.randrange(1 if "search" in self.query else 2))

    def close_detail(self):
        close_drawer(self.page)

    def open_side(self):
        self.page.get_by_role("link", name="Open").nth(self.rng.randrange(2)).click()
        self.page.wait_for_url("**/results?*")

    def named_runs(self):
        return [*self.query.get("run", ()), *self.query.get("runs", ())]

    def check(self):
        page, query = self.page, self.query
        assert [entry.id for entry in history.list_runs()] == self.stored
        gone = [run_id for run_id in self.named_runs() if run_id in self.deleted]
        expect(page.get_by_role("alert")).to_have_count(len(gone))
        if gone:
            expect(page.locator(driver.CHART)).to_have_count(0)
        elif self.path == "history":
            rows = page.get_by_test_id("stDataFrame").locator("tbody tr")
            expect(rows).to_contain_text([self.names[run_id] for run_id in self.listed])
            expect(rows).to_have_count(len(self.listed))
            expect(page.get_by_text(f"{len(self.ticked)} ticked")).to_be_visible()
        elif self.path == "results":
            self.check_results(self.names[query["run"][0]], query)
        elif "result" in query:
            expect(page.get_by_text("2.00× faster (95% interval")).to_be_visible()
        else:
            sides = [f"{ascii_uppercase[place]}: {self.names[run_id]}" for place, run_id in enumerate(query["runs"])]
            expect(page.get_by_role("heading", name=re.compile("^[A-H]: "))).to_have_text(sides)

    def check_results(self, name, query):
        page = self.page
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator("[role=tab][aria-selected=true]")).to_have_text(query.get("view", ["Ops"]))
        if "view" not in query:
            expect(page.get_by_placeholder("Search names and ops")).to_have_value(query.get("search", [""])[0])
            expect(page.get_by_text(f"{1 if 'search' in query else 2} of 2 kernels")).to_be_visible()
        if "op" in query and "detail" not in query:
            expect(page.get_by_role("dialog")).to_contain_text(f"Kernel/{name}/{KERNELS[int(query['op'][0])]}")
        else:
            expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.parametrize("seed", [SEED])
def test_the_page_its_url_and_the_store_agree_after_every_step(browser, empty_home, seed):
    with driver.workbench(empty_home) as server:
        page = driver.new_page(browser, base_url=server.url, reduced_motion="reduce")
        walk = Walk(page, random.Random(seed))
        walk.take(lambda: page.goto("/history"))
        for _ in range(STEPS):
            step = walk.rng.choice(walk.choices())
            print(step.__name__, "from", page.url)  # A failure shows the way that led to it.
            walk.take(step)
        page.context.close()
