"""Drives the whole workbench with Streamlit's AppTest, as a browser's tab would."""

import html
import json
import re

from streamlit.proto.WidgetStates_pb2 import WidgetState
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from rooflight_app.workbench import jobs

PAGES = ("profile", "results", "compare", "serve", "providers", "history")
TIMEOUT_S = 240


class Visit:
    """AppTest cannot open a page that is a function, nor tick a table's rows, so those two use its private parts."""

    def __init__(self, path, **query):
        self.app = AppTest.from_string(
            "from rooflight_app.workbench.app import main; main()", default_timeout=TIMEOUT_S
        )
        self.go(path, **query)

    def go(self, path, **query):
        """Follows a link, or goes back, within the same session."""
        self.app._page_hash, self.app.query_params = calc_hash(path), query
        return self.redraw()

    def redraw(self):
        self.app._run()
        return self._checked()

    @property
    def path(self):
        return next(path for path in PAGES if calc_hash(path) == self.app._finished_page_script_hash)

    @property
    def query(self):
        return self.app.query_params

    @property
    def text(self):
        bodies = " ".join(each.proto.body for each in self.app.get("html") if 'class="rl ' in each.proto.body)
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", bodies)).split())

    @property
    def table(self):
        return self.app.dataframe[-1].value

    @property
    def downloads(self):
        return [each.label for each in self.app.download_button]

    def link(self, label, number=0):
        """Returns a link's path and query."""
        link = [each.proto for each in self.app.get("page_link") if each.proto.label == label][number]
        return f"{link.page}?{link.query_string}"

    def button(self, label):
        return next(each for each in self.app.button if each.label == label)

    def press(self, label):
        """Presses a button, and waits for the job that it starts."""
        self.button(label).click().run()
        for job in jobs.all_jobs():
            assert job.ended.wait(TIMEOUT_S)
        return self._checked()

    def tick(self, *rows):
        ticks = json.dumps({"selection": {"rows": rows, "columns": [], "cells": []}})
        states = self.app._tree.get_widget_states()
        states.widgets.append(WidgetState(id=self.app.dataframe[-1].proto.id, string_value=ticks))
        self.app._run(states)
        return self._checked()

    def _checked(self):
        assert not self.app.exception and "failed unexpectedly" not in self.text, self.text
        return self
