"""How many copies of an op a replay times, against a synthetic GPU and clock."""

import statistics
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

from rooflight.execution.worker import timing
from rooflight.execution.worker.replay import Copies, Replay, ReplayedOp
from rooflight.execution.worker.target import Target
from rooflight.models import subgraphs
from rooflight.models.skeleton import read_skeleton
from tests.graphs import model, node, saved, value, weight

CACHE_BYTES, CACHE_GBPS, DRAM_GBPS = 50e6, 4000, 1000
CALL_MS, NODE_MS = 0.02, 0.002


class SyntheticGpu:
    def __init__(self):
        self.now_ms = self.free_ms = 0.0

    def subgraph(self, nbytes, count=1, own_buffers=False, call_ms=CALL_MS, node_ms=NODE_MS):
        """`call_ms` is the host's time for a run, and `node_ms` its time for each launch in it."""
        gbps = DRAM_GBPS if nbytes * (count if own_buffers else 1) > CACHE_BYTES else CACHE_GBPS

        def run():
            self.now_ms += call_ms
            for _ in range(count):
                self.now_ms += node_ms
                self.free_ms = max(self.free_ms, self.now_ms) + nbytes / gbps / 1e6

        def wait():
            self.now_ms = max(self.now_ms, self.free_ms) + 0.01

        return SimpleNamespace(open=lambda target: SimpleNamespace(run=run, wait=wait))


@pytest.fixture
def replay(monkeypatch):
    gpu = SyntheticGpu()
    monkeypatch.setattr(timing.time, "perf_counter", lambda: gpu.now_ms / 1000)

    def replay(nbytes, few=None, rotating=None, **host):
        op = ReplayedOp(
            gpu.subgraph(nbytes, **host),
            few and Copies(few, gpu.subgraph(nbytes, few, **host)),
            rotating and Copies(rotating, gpu.subgraph(nbytes, rotating, True, **host)),
            nbytes,
        )
        result = Replay(Target(), None, None, [], 0, 0, launches_each_op=True)._replay(op, CALL_MS, NODE_MS)
        return statistics.median(result.samples_ms), result.launch_bound

    return replay


def test_an_op_that_fits_the_cache_is_timed_on_buffers_that_do_not(replay):
    assert replay(32_000_000, rotating=8) == (pytest.approx(0.032), False)


def test_an_op_whose_call_is_slower_than_its_work_is_timed_as_copies(replay):
    """Its call takes too long to be near the floor of a trivial op, and is all that a slope would show."""
    time_ms, launch_bound = replay(40_000_000, few=16, call_ms=0.09, node_ms=0.001)
    assert (time_ms, launch_bound) == (pytest.approx(0.010), False)


def test_an_op_that_stays_launch_bound_is_said_to_be(replay):
    time_ms, launch_bound = replay(4000, few=16, rotating=64, node_ms=0.03)
    assert (time_ms, launch_bound) == (pytest.approx(0.03 + CALL_MS / 64), True)


def test_rotating_copies_have_weights_of_their_own_that_are_stored_once(tmp_path):
    product = model([node("MatMul", "x w", "y")], [value("x", [1, 256])], [value("y")], [weight("w", 256, 256)])
    source = saved(product, tmp_path)
    subgraph = subgraphs.Subgraph(read_skeleton(source), tmp_path, {})
    stored = subgraphs.repeated(subgraph, 3, own_inputs=True, own_weights=True).save(tmp_path, "copies")
    nodes = onnx.load(stored.model).graph.node
    assert len({name for each in nodes for name in each.input}) == 6
    assert (tmp_path / "copies.onnx.data").stat().st_size == 4 * 256 * 256
    x = np.ones((1, 256), np.float32)
    outputs = onnxruntime.InferenceSession(stored.model).run(None, dict.fromkeys(stored.inputs, x))
    expected = x @ onnx.numpy_helper.to_array(product.graph.initializer[0])
    np.testing.assert_allclose(outputs, [expected] * 3, atol=1e-4)
