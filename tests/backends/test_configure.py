"""From a request to a target. Option names and values are as each provider's documentation gives them."""

import json

import pytest

from rooflight.backends.environments import environment_folder, python_in
from rooflight.backends.registry import find_provider
from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec


def target(provider, **settings):
    return find_provider(provider).configure(RunSpec("model.onnx", provider, **settings))


@pytest.mark.parametrize(("dtype", "mode"), [("as-is", "must_keep_origin_dtype"), ("fp16", "force_fp16")])
def test_cann_s_precision_follows_the_dtype(dtype, mode):
    assert target("cann", dtype=dtype, device="3").options == {
        "device_id": "3",
        "precision_mode": mode,
        "dump_om_model": "0",
    }


def test_cann_compiles_and_caches_only_in_graph_mode(tmp_path):
    cann, op_by_op = find_provider("cann"), target("cann", options={"enable_cann_graph": "0"})
    assert cann.compiles(target("cann")) and cann.with_cache(target("cann"), tmp_path).options["dump_om_model"] == "1"
    assert not cann.compiles(op_by_op) and cann.with_cache(op_by_op, tmp_path) is None


def test_cuda_computes_fp32_in_fp32_unless_told_otherwise():
    assert target("cuda").options == {"device_id": "0", "use_tf32": "0"}
    assert target("cuda", options={"use_tf32": "1"}).options["use_tf32"] == "1"


def test_the_openvino_provider_s_properties_merge_with_the_user_s():
    own = {"load_config": '{"CPU": {"NUM_STREAMS": "2", "INFERENCE_NUM_THREADS": "7"}}'}
    config = json.loads(target("openvino-ep", dtype="bf16", threads=3, options=own).options["load_config"])
    assert config == {"CPU": {"INFERENCE_PRECISION_HINT": "bf16", "INFERENCE_NUM_THREADS": "7", "NUM_STREAMS": "2"}}


def test_an_npu_gets_no_precision_that_it_lacks():
    assert target("openvino", device="npu").options == {}
    assert target("openvino", device="gpu.1").options == {"INFERENCE_PRECISION_HINT": "f32"}


def test_options_go_to_the_provider_the_session_or_the_binding():
    options = {"disable_metacommands": "true", "ep.dml.enable_graph_capture": "0", "io_binding": "true"}
    made = target("directml", options=options)
    assert made.options == {"disable_metacommands": "true"}
    assert made.config == {"ep.dml.enable_graph_capture": "0"}
    assert made.resident


@pytest.mark.parametrize(
    ("provider", "settings", "words"),
    [
        ("dirctml", {}, "Did you mean 'directml'"),
        ("../x/ExecutionProvider", {}, "There is no provider"),
        ("cpu", {"device": "GPU"}, "no device 'GPU'"),
        ("cpu", {"options": {"io_binding": "1"}}, "no device memory"),
        ("cuda", {"device": "first"}, "a device's number"),
        ("openvino-ep", {"options": {"load_config": "[1"}}, "must be JSON"),
        ("openvino-ep", {"options": {"load_config": "[1]"}}, "must be JSON"),
        ("MIGraphXExecutionProvider", {"device": "0"}, "an option of its own"),
        ("coreml", {"device": "0"}, "one of: ALL, CPUAndNeuralEngine"),
        ("cuda", {"options": {"enable_cuda_graph": "1"}}, "With enable_cuda_graph, later runs repeat"),
        ("tensorrt", {"options": {"trt_cuda_graph_enable": "True"}}, "later runs repeat"),
        ("directml", {"options": {"ep.dml.enable_graph_capture": "1"}}, "later runs repeat"),
        ("webgpu", {"options": {"enableGraphCapture": "1"}}, "later runs repeat"),
    ],
)
def test_a_request_that_cannot_be_right_is_refused(provider, settings, words):
    with pytest.raises(RooflightError, match=words):
        target(provider, **settings)


def test_onnx_runtime_s_names_find_our_providers_or_make_one():
    assert find_provider("DmlExecutionProvider").name == "directml"
    assert [find_provider(f"{name}ExecutionProvider").name for name in ("Tensorrt", "CoreML", "QNN")] == [
        "tensorrt",
        "coreml",
        "qnn",
    ]
    assert target("MIGraphXExecutionProvider", options={"device_id": "1"}).options == {"device_id": "1"}


@pytest.mark.parametrize(
    ("provider", "settings", "options"),
    [
        ("webgpu", {"device": "low-power"}, {"powerPreference": "low-power"}),
        ("tensorrt", {"dtype": "fp16", "device": "1"}, {"device_id": "1", "trt_fp16_enable": "True"}),
        ("TensorrtExecutionProvider", {"options": {"device_id": "1"}}, {"device_id": "1"}),
        ("coreml", {"device": "cpuandgpu"}, {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}),
        (
            "CoreMLExecutionProvider",
            {"options": {"ModelFormat": "NeuralNetwork"}},
            {"ModelFormat": "NeuralNetwork", "MLComputeUnits": "ALL"},
        ),
        ("qnn", {}, {"backend_type": "htp"}),
        ("qnn", {"device": "gpu"}, {"backend_type": "gpu"}),
        ("QNNExecutionProvider", {"options": {"backend_path": "QnnGpu.dll"}}, {"backend_path": "QnnGpu.dll"}),
    ],
)
def test_the_device_and_the_dtype_become_the_provider_s_options(provider, settings, options):
    assert target(provider, **settings).options == options


def test_qnn_s_device_follows_a_backend_of_the_user_s_and_only_its_npu_narrows_fp32():
    on_gpu = target("qnn", options={"backend_path": "QnnGpu.dll"})
    assert on_gpu.device == "GPU" and not find_provider("qnn").caveats(on_gpu)
    assert find_provider("qnn").caveats(target("qnn")) == ("the NPU computes fp32 in fp16",)


def test_a_run_on_hardware_gets_no_caveat_about_what_rooflight_was_tested_on():
    for name, device in [
        ("cuda", None),
        ("cann", None),
        ("directml", None),
        ("openvino", "GPU"),
        ("openvino-ep", "NPU"),
    ]:
        assert find_provider(name).caveats(target(name, device=device)) == ()


def test_the_user_s_interpreter_goes_before_the_private_one(empty_home, tmp_path):
    assert target("cuda").python is None
    private = python_in(environment_folder("cuda"))
    private.parent.mkdir(parents=True)
    private.touch()
    assert target("cuda").python == str(private)
    assert target("cuda", python=str(tmp_path / "mine")).python == str(tmp_path / "mine")
