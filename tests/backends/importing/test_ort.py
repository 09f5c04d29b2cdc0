import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooflight import limits
from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.experiments.import_trace.trace import import_trace
from rooflight.store import runs
from tests.field.traces import record
from tests.graphs import const, dense, model, node, saved, value, weight

RECORDED = Path(__file__).parent / "recorded"


def synthetic_node(name, ts, dur, provider="CPU", rows=4, tid=1):
    shapes = [{"float": [rows, 8]}]
    args = {"op_name": "Relu", "provider": f"{provider}ExecutionProvider"}
    args |= {"input_type_shape": shapes, "output_type_shape": shapes}
    return {"cat": "Node", "name": f"{name}_kernel_time", "tid": tid, "ts": ts, "dur": dur, "args": args}


def synthetic_run(ts, dur=900, tid=1):
    return {"cat": "Session", "name": "model_run", "tid": tid, "ts": ts, "dur": dur, "args": {}}


def synthetic_kernel(name, ts, dur, **args):
    return {"cat": "Kernel", "name": name, "ts": ts, "dur": dur, "args": args}


def synthetic_trace(durations=(500, 20, 30)):
    return [
        each
        for i, dur in enumerate(durations)
        for each in (synthetic_node("a", 1000 * i + 1, dur), synthetic_run(1000 * i))
    ]


def imported(folder, content, **options):
    text = json.dumps(content) if isinstance(content, list | dict) else content
    (folder / "trace.json").write_bytes(text.encode() if isinstance(text, str) else text)
    return import_trace(folder / "trace.json", **options)


def times_us(run):
    return {kernel.name: (kernel.timing, [round(ms * 1000) for ms in kernel.samples_ms]) for kernel in run.kernels}


TEXT = json.dumps(synthetic_trace(), indent=1)


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        gzip.compress(TEXT.encode()),
        gzip.compress(TEXT.encode())[:-9],
        TEXT[:-1] + ",]",
        f"```json\n{TEXT}\n```",
        TEXT.replace(" 4,", " 4.0,"),
        TEXT[:-1] + ', {"cat": "No',
        {"traceEvents": synthetic_trace()},
        "\n".join(map(json.dumps, synthetic_trace())),
        sorted(synthetic_trace(), key=lambda event: event["ts"]),
    ],
    ids=lambda _: "",
)
def test_any_spelling_gives_the_runs_after_the_first(tmp_path, content):
    assert times_us(imported(tmp_path, content)) == {"a": ("kernel", [20, 30])}


def test_a_truncated_trace_keeps_its_whole_runs_and_says_so(tmp_path):
    run = imported(tmp_path, TEXT[:-30])
    assert times_us(run) == {"a": ("kernel", [20])}
    assert "trace-truncated" in [warning.code for warning in run.warnings]


def test_a_node_event_that_is_left_out_is_named(tmp_path):
    run = imported(tmp_path, TEXT.replace("a_kernel_time", "a_kernel_time ", 1))
    assert "trace-events-unread" in [warning.code for warning in run.warnings]


def test_ceilings_and_latency_are_never_this_machines(tmp_path):
    run = imported(tmp_path, TEXT)
    assert (run.ceilings.levels, run.ceilings.gflops, run.latencies_ms, run.environment) == ((), {}, (), None)
    assert imported(tmp_path, TEXT, dram_gbps=900).ceilings.dram_gbps == 900


def test_runs_of_other_shapes_are_not_mixed_in(tmp_path):
    events = synthetic_trace((500, 20, 30, 800))
    events[6] = synthetic_node("a", 3001, 800, rows=512)
    run = imported(tmp_path, events)
    assert (times_us(run), run.kernels[0].inputs[0].shape) == ({"a": ("kernel", [20, 30])}, (4, 8))


def test_threads_that_overlap_are_not_each_others_children(tmp_path):
    parallel = [synthetic_node("a", 10, 50, tid=2), synthetic_node("b", 5, 100), synthetic_run(0)]
    assert times_us(imported(tmp_path, parallel)) == {"a": ("kernel", [50]), "b": ("kernel", [100])}
    shared = [synthetic_node("a", 5, 70), synthetic_node("a", 9, 80, tid=2), synthetic_run(0), synthetic_run(1, tid=2)]
    assert times_us(imported(tmp_path, shared)) == {"a": ("kernel", [80])}


def test_an_old_trace_takes_its_shapes_from_the_model(tmp_path):
    events = []
    for index, op in enumerate(("MatMul", "Tanh")):
        args = {"op_name": op, "provider": "CPUExecutionProvider", "graph_index": str(index)}
        for step, name in enumerate(("_fence_before", "_kernel_time", "_fence_after")):
            events.append({"cat": "Node", "name": name, "ts": 100 * index + 20 * step, "dur": 9, "args": args})
    events.append(synthetic_run(0))
    assert [result.bytes for result in analyse(imported(tmp_path, events)).kernels] == [None, None]
    run = imported(tmp_path, events, model=str(saved(dense(("", "")), tmp_path)))
    assert [result.bytes for result in analyse(run).kernels] == [4 * (256 + 4096 + 256), 4 * 512]


def test_an_old_runtimes_unescaped_names_are_read(tmp_path):
    text = '[{"cat" : "Node","dur" :7,"ts" :1,"name" :"m["0"]\\p_kernel_time","args" : {"op_name" : "Relu"}},\n'
    assert list(times_us(imported(tmp_path, text + json.dumps(synthetic_run(0)) + "]"))) == ['m["0"]\\p']


def test_the_model_restores_pre_packed_weights(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("Tanh", "h", "t"), node("MatMul", "t v", "u"), node("Mul", "u half", "y")]
    weights = [weight("w", 64, 32), weight("v", 32, 16), const("half", 0.5, np.float32)]
    path = saved(model(nodes, [value("x", ["n", 64])], [value("y", ["n", 16])], weights), tmp_path)
    trace = record(path, x=np.ones((3, 64), np.float32))
    assert analyse(import_trace(trace)).kernels[0].bytes is None
    run = import_trace(trace, str(path))
    results = analyse(run).kernels
    assert [result.bytes for result in results] == [4 * (192 + 2048 + 96), 4 * 192, 4 * (96 + 512 + 48)]
    assert [(info.name, info.shape) for info in run.inputs] == [("x", (3, 64))]


def test_a_lone_partition_is_costed_from_the_model(tmp_path):
    event = synthetic_node("part", 1, 50, "OpenVINO", rows=3)
    event["args"]["op_name"] = "OpenVINO-EP-subgraph_1"
    proto = model([node("MatMul", "x w", "y")], [value("x", ["n", 8])], [value("y", ["n", 8])], [weight("w", 8, 8)])
    (result,) = analyse(imported(tmp_path, [event, synthetic_run(0)], model=str(saved(proto, tmp_path)))).kernels
    assert (result.bytes, result.flops) == (4 * (24 + 64 + 24), 2 * 3 * 8 * 8)


def test_another_model_is_not_used(tmp_path):
    run = imported(tmp_path, TEXT, model=str(saved(dense(), tmp_path)))
    assert run.graph.nodes == ()
    assert "was not used" in str(run.warnings[-1])


def test_enqueue_times_get_no_bandwidth():
    run = import_trace(RECORDED / "directml_memcpy_absorbs_gpu_time.json", dram_gbps=100)
    assert [(k.provider, k.timing) for k in run.kernels] == [("directml", "host")] * 2 + [("cpu", "kernel")]
    assert [result.gbps is None for result in analyse(run).kernels] == [True, True, False]


def test_partitions_and_captured_graphs():
    (partition,) = import_trace(RECORDED / "openvino_ep_one_partition.json").kernels
    assert (partition.provider, partition.timing, partition.samples_ms) == ("openvino-ep", "partition", (63.44,))
    (captured,) = import_trace(RECORDED / "directml_graph_capture.json").kernels
    assert captured.samples_ms == (333.026,)


def test_webgpu_programs_are_dealt_to_runs_in_order():
    path = RECORDED / "webgpu_device_times.json"
    durations = [event["dur"] for event in json.loads(path.read_bytes()) if event["cat"] == "Api"]
    names = ["mm1", "act", "mm2", "tanh"]
    assert times_us(import_trace(path)) == {name: ("device", durations[4 + i :: 4]) for i, name in enumerate(names)}


def test_cuda_kernels_add_up_under_their_node(tmp_path):
    events = []
    for ts, launched in ((0, (99, 99, 99, 99)), (1000, (40, 2))):  # the first run tries several algorithms
        events.append(synthetic_node("a", ts + 1, 5, "CUDA"))
        events += [synthetic_kernel("gemm", ts + 9, dur, parent_name="a_kernel_time") for dur in launched]
        events += [synthetic_node("b", ts + 20, 5, "CUDA"), synthetic_kernel("relu", ts + 90, 7, op_name="Relu")]
        events += [synthetic_node("c", ts + 30, 600, "CUDA"), synthetic_kernel("memset", ts + 99, 3), synthetic_run(ts)]
    expected = {"a": ("device", [42]), "b": ("device", [7]), "c": ("host", []), "memset": ("device", [3])}
    assert times_us(imported(tmp_path, events)) == expected


def test_openvino_layers_open_their_partition(tmp_path):
    events = [e for ts in (0, 1000) for e in (synthetic_node("part", ts + 1, 800, "OpenVINO"), synthetic_run(ts))]
    args = {"parent_ort_event_name": "part_kernel_time", "ov_node_type": "Convolution", "ov_status": "EXECUTED"}
    events += [synthetic_kernel("OV::conv", ts, dur, **args) for ts, dur in ((5, 700), (1005, 600))]
    analysis = analyse(imported(tmp_path, events))
    assert times_us(analysis.run) == {"part": ("partition", [800]), "conv": ("device", [600])}
    assert analysis.kernel_ms == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("[]", "enable_profiling"),
        ("[1, 2]", "not a list of ONNX Runtime's events"),
        ("hello", "not a trace"),
        (TEXT.replace(",", ";", 1), "damaged at line 3"),
        (synthetic_trace((-5,)), "lasts -5"),
        (b"\x1f\x8bnot gzip at all", "damaged archive"),
    ],
    ids=lambda each: each[:12] if isinstance(each, str) else "",
)
def test_anything_else_is_refused(tmp_path, content, cause):
    with pytest.raises(RooflightError, match=cause):
        imported(tmp_path, content)


def test_a_trace_that_unzips_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TRACE_BYTES", 10_000)
    with pytest.raises(RooflightError, match="unzipped, is over the limit"):
        imported(tmp_path, gzip.compress(b" " * 20_000))


PATCHES = [b"", b"-", b"9" * 25, b"e999", b'"', b"null", b"[", b"}", b",", b"\xff", b"\\ud800", b"&"]
WEBGPU = json.loads((RECORDED / "webgpu_device_times.json").read_bytes())
for each in WEBGPU:
    each["args"].pop("thread_scheduling_stats", None)


@settings(max_examples=400)
@given(st.randoms(), st.booleans())
def test_a_mutated_trace_is_read_or_refused(tmp_path_factory, random, with_model):
    folder, data = tmp_path_factory.getbasetemp(), json.dumps(WEBGPU).encode()
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(data))
        data = data[:at] + random.choice(PATCHES) + data[at + random.choice((0, 1, 40, 9999)) :] or b" "
    try:
        run = imported(folder, data, model=str(saved(dense(("mm1", "tanh")), folder)) if with_model else None)
    except RooflightError:
        return
    assert len(analyse(runs.decode(runs.encode(run), "run")).kernels) == len({kernel.name for kernel in run.kernels})
