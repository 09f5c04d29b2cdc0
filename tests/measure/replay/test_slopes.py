"""The slope, against a made-up device and clock."""

import pytest

from rooflight.execution.worker import timing


class Device:
    """Queues work in 0.01 ms, and takes `wait_ms` to answer once the queue is done."""

    def __init__(self, op_ms, wait_ms):
        self.op_ms, self.wait_ms, self.now_ms, self.free_ms = op_ms, wait_ms, 0.0, 0.0

    def run(self):
        self.now_ms += 0.01
        self.free_ms = max(self.free_ms, self.now_ms) + self.op_ms

    def wait(self):
        self.now_ms = max(self.now_ms, self.free_ms) + self.wait_ms


@pytest.fixture
def device(monkeypatch, op_ms, wait_ms):
    device = Device(op_ms, wait_ms)
    monkeypatch.setattr(timing.time, "perf_counter", lambda: device.now_ms / 1000)
    return device


@pytest.mark.parametrize("wait_ms", [0.05, 5])
@pytest.mark.parametrize("op_ms", [0.001, 0.05, 1, 92, 4000])
class TestQueue:
    def test_the_slope_is_the_op_s_time_or_else_the_floor(self, device, op_ms):
        slopes_ms = timing.slopes_ms(device.run, device.wait, 0.1)
        assert slopes_ms and slopes_ms == pytest.approx([max(op_ms, 0.01)] * len(slopes_ms))

    def test_a_slow_op_is_run_only_a_few_times(self, device, op_ms):
        timing.slopes_ms(device.run, device.wait, 0.1)
        assert device.now_ms < max(2500, 5 * op_ms)

    def test_a_ceiling_s_time_is_never_under_the_truth(self, device, op_ms):
        assert op_ms <= timing.best_queued_ms(device.run, device.wait, 0.1) <= op_ms + device.wait_ms + 0.011
