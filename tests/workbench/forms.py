"""Drives the workbench's forms as a user does, without a browser."""

import html
import io
import re

import numpy as np
from onnx import TensorProto
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash

from rooflight.records.diagnostics import name_settings_with
from rooflight_app.workbench import controls, jobs
from tests.graphs import const, model, node, value, weight

WAIT_S = 600
_WIDGETS = ("text_input", "text_area", "number_input", "selectbox", "checkbox", "button_group", "file_uploader")


class Forms:
    def __init__(self):
        name_settings_with(controls.name_control)
        script = "from rooflight_app.workbench.app import main; main()"
        self.app = AppTest.from_string(script, default_timeout=WAIT_S).run()

    def visit(self, page, **query):
        self.app._page_hash = calc_hash(page)  # AppTest can only switch to a page that is a file.
        self.app.query_params = query
        return self.redraw()

    def redraw(self):
        self.app.run()
        assert not self.app.exception and "failed unexpectedly" not in self.text
        return self

    def widget(self, label):
        return next(each for kind in _WIDGETS for each in getattr(self.app, kind) if each.label.startswith(label))

    def set(self, label, content):
        self.widget(label).set_value(content)
        return self.redraw()

    def upload(self, label, files):
        dropped = [(name, content, "application/octet-stream") for name, content in files.items()]
        return self.set(label, dropped if self.widget(label).accept_multiple_files else dropped[0])

    def button(self, label):
        return next(each for each in self.app.button if each.label == label)

    def press(self, label):
        """Also waits for any job that the button starts."""
        self.button(label).click()
        self.redraw()
        if running := [job for job in jobs.all_jobs() if job.running or not job.seen]:
            assert all(job.ended.wait(WAIT_S) for job in running)
            self.redraw()
        return self

    @property
    def text(self):
        return " ".join(self._panels())

    @property
    def alerts(self):
        return " ".join(self._panels('role="alert"'))

    def table(self, heading):
        """Returns the table with this first column, indexed by it."""
        return next(each.value for each in self.app.dataframe if each.value.columns[0] == heading).set_index(heading)

    def _panels(self, marker='<div class="rl'):
        bodies = [each.proto.body for each in self.app.get("html") if marker in each.proto.body]
        return [html.unescape(re.sub(r"<[^>]+>", " ", body)) for body in bodies]


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def rows(count):
    """Returns one sample for `synthetic_rows`."""
    return npz(x=np.ones((count, 8), np.float32))


def synthetic_rows():
    """y = Tanh(x[batch, 8] @ w[8, 8])."""
    nodes = [node("MatMul", "x w", "h"), node("Tanh", "h", "y")]
    return model(nodes, [value("x", ["batch", 8])], [value("y", ["batch", 8])], [weight("w", 8, 8)])


def synthetic_encoder(positions):
    """Adds to each token's embedding that of its position, as BERT does."""
    nodes = [
        node("Shape", "ids", "shape"),
        node("Gather", "shape one", "length"),
        node("Slice", "position_ids zero length one", "positions"),
        node("Gather", "position_table positions", "placed"),
        node("Gather", "word_table ids", "words"),
        node("Add", "words placed", "y"),
    ]
    weights = [const("zero", [0]), const("one", [1]), const("position_ids", [range(positions)])]
    weights += [weight("position_table", positions, 4), weight("word_table", 30, 4)]
    return model(nodes, [value("ids", ["batch", "length"], TensorProto.INT64)], [value("y")], weights)
