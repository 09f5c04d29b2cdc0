"""The experiment and the reproducer, on real runs."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from msgspec.structs import replace
from onnx.reference import ReferenceEvaluator

from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.confirm.confirm import confirm
from rooflight.experiments.confirm.reproducer import save_reproducer
from rooflight.experiments.confirm.subject import kernel_named, one_instance, pattern_named
from rooflight.experiments.profile import measure
from rooflight.records.spec import RunSpec
from rooflight.store.runs import save
from rooflight.store.writer import Writer
from tests.graphs import const, dense, model, node, saved, value, weight


def profiled(source, **settings):
    """On one thread, so that the other programs on a busy machine slow the op and the copy alike."""
    return analyse(measure(RunSpec(str(source), runs=2, threads=1, **settings), Control()))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    nodes = [
        node("Add", "a b", "sum", "add"),
        node("Pow", "base exponent", "power", "pow"),
        node("MatMul", "m w", "product", "product"),
        node("Reshape", "product flat", "view", "view"),
        node("Neg", "view", "negative"),
    ]
    inputs = [value("a", [4096, 2048]), value("b", [4096, 2048]), value("base", [1024, 1024]), value("m", [768, 768])]
    weights = [const("exponent", 2.7, np.float32), weight("w", 768, 768), const("flat", [-1])]
    outputs = [value(name) for name in ("sum", "power", "negative")]
    return profiled(saved(model(nodes, inputs, outputs, weights), tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def decoder():
    return profiled("sample:llama-decoder", phase="prefill", tokens=8)


def test_an_add_is_set_against_a_copy_of_its_bytes_in_and_out_of_cache(large):
    found = confirm(large, kernel_named(large, "add"), Control())
    assert found.bytes == 3 * 4096 * 2048 * 4
    assert [trial.ratio > 0 for trial in found.trials] == [True, True]


@pytest.mark.parametrize("name", ["product", "pow"])
def test_an_op_that_its_arithmetic_limits_is_not_confirmed_whatever_its_intensity(large, name):
    found = confirm(large, kernel_named(large, name), Control())
    assert (found.bound, found.confirmed, found.supports_verdict) == ("compute", False, True), found


def test_a_view_has_no_copy_to_be_set_against(large):
    with pytest.raises(RooflightError, match="moves no data"):
        confirm(large, kernel_named(large, "view"), Control())


def test_a_pattern_is_cut_down_to_one_instance(decoder):
    chosen = pattern_named(decoder, "rotary_embedding")
    ops = [member.kernel.op for member in one_instance(decoder, chosen).members]
    assert (ops.count("Neg"), ops.count("Add")) == (1, 1)
    assert [decoder.kernels[index].kernel.op for index in chosen].count("Neg") == 8


def test_a_kernel_inside_a_pattern_is_tested_alone(decoder):
    softmaxes = [result.index for result in decoder.kernels if result.kernel.op == "Softmax"]
    assert {decoder.kernels[index].pattern for index in softmaxes} == {"attention"}
    subject = one_instance(decoder, softmaxes)
    assert [member.kernel.op for member in subject.members] == ["Softmax"] and subject.name.startswith("Softmax")


def test_a_saved_pattern_is_a_valid_model_that_rotates_its_real_inputs(decoder, tmp_path):
    path, inputs = save_reproducer(
        decoder, pattern_named(decoder, "rotary_embedding"), tmp_path / "r.onnx", Control(), Writer(list)
    )
    onnx.checker.check_model(path, full_check=True)
    feeds = dict(np.load(inputs))
    (rotated,) = ReferenceEvaluator(str(path)).run(None, feeds)
    (x,) = (each for each in feeds.values() if each.shape == rotated.shape)
    assert not np.allclose(rotated, x)
    np.testing.assert_allclose(np.linalg.norm(rotated, axis=-1), np.linalg.norm(x, axis=-1), rtol=1e-4)
    assert [info.origin for info in profiled(path, inputs=(str(inputs),)).run.inputs] == ["given"] * len(feeds)


@pytest.mark.parametrize(("provider", "dtype"), [("cpu", "as-is"), ("cpu", "int8"), ("openvino", "as-is")])
def test_a_kernel_in_the_runtime_s_own_form_is_replayed_and_saved_as_plain_onnx(tmp_path, provider, dtype):
    nodes = [node("Conv", "x w", "a", "conv"), node("Relu", "a", "b", "relu"), node("Conv", "b w", "y", "last")]
    path = saved(model(nodes, [value("x", [1, 32, 24, 24])], [value("y")], [weight("w", 32, 32, 3, 3)]), tmp_path)
    analysis = profiled(path, provider=provider, dtype=dtype)
    assert not confirm(analysis, kernel_named(analysis, "conv"), Control()).confirmed
    save_reproducer(analysis, kernel_named(analysis, "conv"), tmp_path / "conv.onnx", Control(), Writer(list))
    ops = [(each.domain, each.op_type) for each in onnx.load(tmp_path / "conv.onnx").graph.node]
    assert ops.count(("", "Conv")) == 1 and (("", "QuantizeLinear") in ops) == (dtype == "int8")


def test_a_model_that_is_gone_or_changed_or_was_never_here_is_refused(tmp_path):
    path = saved(dense(("product", "tanh")), tmp_path)
    analysis = profiled(path)
    before = path.read_bytes()
    with pytest.raises(RooflightError, match="is part of the input"):
        save_reproducer(analysis, [0], path, Control(), Writer(lambda: [path]))
    assert path.read_bytes() == before
    with pytest.raises(RooflightError, match="recorded elsewhere"):
        confirm(analyse(replace(analysis.run, imported_from="trace.json")), [0], Control())
    saved(dense(("other", "tanh")), tmp_path)
    with pytest.raises(RooflightError, match="has changed since it was measured"):
        confirm(analysis, [0], Control())
    path.unlink()
    with pytest.raises(RooflightError, match="model that was measured is gone"):
        confirm(analysis, [0], Control())


def test_a_name_that_is_not_there_gets_a_suggestion(decoder):
    with pytest.raises(RooflightError, match="Did you mean 'rotary_embedding'"):
        pattern_named(decoder, "rotary-embeding")
    with pytest.raises(RooflightError, match="no kernel 'nothing'"):
        kernel_named(decoder, "nothing")


def test_the_command_prints_the_finding_and_saves_the_model(large, tmp_path):
    save(large.run, tmp_path / "large.run")
    program = [sys.executable, "-c", "from rooflight_app.cli.main import main; main()"]
    arguments = ["confirm", "large.run", "--kernel", "product", "--save-model", "small.onnx", "--json"]
    done = subprocess.run([*program, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["confirmed"] is False
    assert (tmp_path / "small.onnx").exists() and (tmp_path / "small.inputs.npz").exists()
