"""Links into the first release's workbench must lead where they did. The test speaks Streamlit's protocol itself."""

import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from tests.browser.driver import WAIT_MS, free_port, workbench

RESULTS_TABS = ["Ops", "Modules", "Timeline", "Latency", "Memory", "Run details"]
COMPARE_TABS = ["Stored runs", "Measure now", "Sweep"]


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    home = shutil.copytree(Path(__file__).parent / "home", tmp_path_factory.mktemp("urls") / "home")
    port = free_port()

    def visit(path, **query):
        """Returns the messages that the server sends to draw this URL."""
        request = BackMsg()
        request.rerun_script.page_name = path
        request.rerun_script.query_string = urlencode(query, doseq=True)
        messages = []
        with connect(f"ws://127.0.0.1:{port}/_stcore/stream", proxy=None, max_size=None) as socket:
            socket.send(request.SerializeToString())
            while not messages or messages[-1].WhichOneof("type") != "script_finished":
                messages.append(ForwardMsg.FromString(socket.recv(timeout=WAIT_MS / 1000)))
        assert not any(each.HasField("page_not_found") for each in messages)
        assert not any(each.delta.new_element.HasField("exception") for each in messages)
        return messages

    with workbench(home, "--host", "127.0.0.1", "--port", str(port)):
        yield visit


def text_of(messages):
    return "".join(str(each.delta) for each in messages)


def open_tab(messages):
    blocks = [each.delta.add_block for each in messages]
    tabs = next(block.tab_container for block in blocks if block.HasField("tab_container"))
    return tabs.default_tab_index


def test_every_page_keeps_its_path(visit):
    (navigation,) = (each.navigation for each in visit("history") if each.HasField("navigation"))
    paths = {page.page_name: "" if page.is_default else page.url_pathname for page in navigation.app_pages}
    released = {
        "Profile": "",
        "Results": "results",
        "Compare": "compare",
        "Providers": "providers",
        "History": "history",
    }
    assert released.items() <= paths.items()


def test_run_chooses_the_run(visit):
    assert "decoder.onnx" in text_of(visit("results", run="decoder"))
    assert "decoder.onnx" not in text_of(visit("results", run="cpu"))


def test_op_opens_a_kernel(visit):
    def has_dialog(messages):
        return any(each.delta.add_block.HasField("dialog") for each in messages)

    assert has_dialog(visit("results", run="cpu", op=0))
    assert not has_dialog(visit("results", run="cpu"))


def test_runs_chooses_what_is_compared(visit):
    def chosen(messages):
        (picker, *_) = (
            e.delta.new_element.multiselect for e in messages if e.delta.new_element.HasField("multiselect")
        )
        return [picker.options[index] for index in picker.default]

    first, second = chosen(visit("compare", runs=["decoder", "int8"]))
    assert "decoder.onnx" in first and "int8" in second


@pytest.mark.parametrize(
    ("path", "key", "tab"),
    [*(("results", "view", tab) for tab in RESULTS_TABS), *(("compare", "mode", tab) for tab in COMPARE_TABS)],
)
def test_view_and_mode_choose_the_tab(visit, path, key, tab):
    messages = visit(path, run="cpu", **{key: tab})
    labels = [each.delta.add_block.tab.label for each in messages if each.delta.add_block.HasField("tab")]
    assert labels[open_tab(messages)] == tab
