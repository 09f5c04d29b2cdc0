"""Modules, lines and labels, on synthetic metadata in the formats that exporters write."""

import pytest

from rooflight.analysis.advice.finding import finding
from rooflight.analysis.analyse import analyse
from rooflight.analysis.labels import short_module_names
from rooflight.analysis.lines import line_to_edit
from rooflight.models.describe import describe
from rooflight.reporting import detail
from rooflight.reporting.blocks import DisplayOptions, View
from rooflight.reporting.charts import time
from rooflight.reporting.findings import locations
from rooflight.reporting.report import Report
from rooflight.reporting.source_view import source_panel
from rooflight.reporting.summary import finding_row
from tests.graphs import model, node, value, weight
from tests.runs import kernel, synthetic_run

SITE = "/opt/env/lib/site-packages"
CALL = ("/a/net.py", 7, "y = self.layer(x)")
LINEAR = (f"{SITE}/torch/nn/modules/linear.py", 134, "return F.linear(input, self.weight, self.bias)")


def traced(each, *frames):
    text = "\n".join(f'  File "{path}", line {line}, in forward\n    {code}' for path, line, code in frames)
    each.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=text)
    return each


def graph_of(*nodes, weights=()):
    return describe(model(nodes, [value("x")], [value(nodes[-1].output[0])], weights))


def chosen(*frames):
    line = line_to_edit(graph_of(traced(node("Relu", "x", "y"), *frames)).stacks[0])
    return line and line.location


@pytest.mark.parametrize(
    ("inner", "expected"),
    [
        (LINEAR, "net.py:7"),
        (("C:\\env\\Lib\\site-packages\\torch\\nn\\modules\\conv.py", 5, "y = conv(x) + 1"), "net.py:7"),
        (("/src/pytorch/torch/nn/modules/conv.py", 5, "y = conv(x) + 1"), "net.py:7"),
        (("/a/hooks.py", 5, "return func(self, *args, **kwargs)"), "net.py:7"),
        ((f"{SITE}/library/activations.py", 5, "return self.act(input)"), "net.py:7"),
        (("<eval_with_key>.3", 5, "add = x + y"), "net.py:7"),
        (("/a/activations.py", 5, "return self.act(input)"), "activations.py:5"),
        (("/home/torch/models/mine.py", 5, "y = x * 2"), "mine.py:5"),
        ((f"{SITE}/torchvision/resnet.py", 5, "out += identity"), "resnet.py:5"),
    ],
)
def test_the_line_to_edit_is_neither_torchs_nor_a_wrappers(inner, expected):
    assert chosen(CALL, inner) == expected


def test_a_model_of_torchs_own_layers_points_into_torch():
    assert chosen(LINEAR) == "linear.py:134"


def test_stacks_are_stored_once_and_files_of_one_name_stay_apart():
    paths = ["/a/linear.py", "D:\\b\\linear.py", LINEAR[0], "/a/linear.py"]
    graph = graph_of(*(traced(node("Relu", "x", f"y{n}"), (path, 1, "f()")) for n, path in enumerate(paths)))
    files = [graph.stack(each)[0].file for each in graph.nodes]
    assert files == ["linear.py", "linear.py (2)", "torch/nn/modules/linear.py", "linear.py"]
    assert len(graph.stacks) == 3


def test_the_old_exporters_doc_string_gives_lines_without_code():
    stack = f"{SITE}/torch/nn/functional.py(29): relu\n/a/net.py(22): forward\n/a/export.py(3): <module>\n"
    graph = graph_of(node("Relu", "x", "h", doc_string=stack), node("Relu", "h", "y", doc_string="Any other text."))
    assert [frame.location for frame in graph.stack(graph.nodes[0])] == ["export.py:3", "net.py:22", "functional.py:29"]
    assert graph.stack(graph.nodes[1]) == ()


def test_without_metadata_a_module_comes_from_the_name_or_the_weights():
    graph = graph_of(
        node("Conv", "x layer1.0.conv1.weight", "a"),
        node("MatMul", "a onnx::MatMul_7", "b"),
        node("Add", "head.fc.bias b", "c"),
        node("Relu", "c", "d"),
        node("Mul", "d head.fc.bias", "y", "/tail/scale/Mul"),
        weights=[weight(name, 2) for name in ("layer1.0.conv1.weight", "onnx::MatMul_7", "head.fc.bias")],
    )
    assert [each.module for each in graph.nodes] == ["/layer1.0/conv1", "/head/fc", "/head/fc", "", "/tail/scale"]


def test_a_convolution_with_its_batch_norms_metadata_keeps_its_own_module_and_the_view_says_so():
    norm = (f"{SITE}/torch/nn/modules/batchnorm.py", 210, "return F.batch_norm(")
    conv = traced(node("Conv", "x stem.conv.weight", "y"), ("/a/net.py", 9, "y = self.bn(y)"), norm)
    conv.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'stem', 'stem.bn', 'batch_norm']")
    conv.metadata_props.add(key="pkg.torch.onnx.class_hierarchy", value="['Net', 'Stem', 'nn.BatchNorm2d', 'aten.op']")
    graph = graph_of(conv, weights=[weight("stem.conv.weight", 2)])
    analysis = analyse(synthetic_run([kernel("Conv_y", "Conv")], graph=graph))
    assert (analysis.kernels[0].module, analysis.kernels[0].module_class) == ("/stem/conv", "")
    assert "the time of net.py:9 is that of the convolution" in source_panel(analysis)


@pytest.fixture
def fused():
    """The product on line 1 took in the sum on line 2. Line 3 has two kernels, and a Cast was added before them."""
    graph = graph_of(
        traced(node("MatMul", "x x", "a"), ("/a/net.py", 1, "a = x @ x")),
        traced(node("Add", "a x", "b"), ("/a/net.py", 2, "b = a + x")),
        traced(node("Exp", "b", "c"), ("/a/net.py", 3, "y = b.exp().sin()  # <script>")),
        traced(node("Sin", "c", "y"), ("/a/net.py", 3, "y = b.exp().sin()  # <script>")),
    )
    kernels = [
        kernel("renamed", "Gemm", 4.0, "x", "b", source_nodes=("MatMul_a", "Add_b")),
        kernel("cast", "Cast", 1.0, "b", "b16", added="cast"),
        kernel("Exp_c", "Exp", 3.0, "b16", "c"),
        kernel("Sin_y", "Sin", 2.0, "c", "y"),
    ]
    return synthetic_run(kernels, graph=graph)


def test_a_fused_kernel_counts_for_one_line_and_an_added_one_for_the_line_that_it_feeds(fused):
    rows = Report(fused).to_dict()["lines"]
    assert [(row["line"], row["time_ms"], row["fused_into"]) for row in rows] == [
        (1, 4.0, []),
        (2, None, ["net.py:1"]),
        (3, 6.0, []),
    ]
    page = source_panel(analyse(fused))
    assert "fused into line 1" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_finding_names_its_lines_with_the_costliest_first(fused):
    analysis = analyse(fused)
    found = finding(analysis, "synthetic", "", "", None, analysis.kernels)
    assert locations(found, analysis)["Lines"] == "net.py:3; net.py:1"
    assert finding_row(analysis, found)["lines"][1] == {"file": "net.py", "line": 1, "code": "a = x @ x"}


def test_a_renamed_kernel_without_a_module_is_labelled_by_its_source_node(fused):
    assert [result.label for result in analyse(fused).kernels] == ["MatMul_a · Gemm", "cast", "Exp_c", "Sin_y"]


def test_a_run_without_lines_says_how_to_export():
    run = synthetic_run([kernel("a", "Relu")])
    assert "dynamo=True" in source_panel(analyse(run))
    assert Report(run).to_dict()["kernels"][0]["source"] is None
    assert Report(run).lines.empty


def test_short_names_drop_only_what_tells_nothing():
    paths = ["/m/model/layers.12/mlp/gate_proj", "/m/lm_head", "/m/encoder/block.0/ff", "/m/decoder/block.0/ff", "/m"]
    expected = ["layers.12.mlp.gate_proj", "lm_head", "encoder.block.0.ff", "decoder.block.0.ff", "m"]
    assert list(short_module_names(paths).values()) == expected


@pytest.mark.parametrize("by", ["kernel", "module"])
def test_the_labels_of_a_chart_differ_however_alike_the_names_are(by):
    stems = [
        f"/net/stages.0/{'residual_' * size}{side}/convolution_with_a_long_name" for size in (3, 9) for side in "ab"
    ]
    kernels = [kernel(f"{stem}/Conv_{number}", "Conv") for stem in stems for number in range(2)]
    labels = [row.label for row in time.rows(View(analyse(synthetic_run(kernels)), DisplayOptions(by=by)))]
    assert len(set(labels)) == len(labels) == (8 if by == "kernel" else 4)


def test_an_experiment_acts_on_the_selected_kernel_or_on_one_instance_of_the_selected_pattern():
    nodes = []
    for n, given in enumerate(["x", "y0"]):
        nodes += [node("MatMul", f"{given} {given}", f"s{n}"), node("Softmax", f"s{n}", f"p{n}")]
        nodes.append(node("MatMul", f"p{n} {given}", f"y{n}"))
    kernels = [kernel(each.name, each.op_type, 1.0, " ".join(each.input), each.output[0]) for each in nodes]
    analysis = analyse(synthetic_run(kernels, graph=graph_of(*nodes)))
    view, softmax = View(analysis), analysis.kernels[4]
    (attention,) = view.blocks
    assert [each.index for each in detail.subject(analysis, attention, softmax)[0]] == [3, 4, 5]
    for block in (view.alone(4), view.together("Softmax", [1, 4])):
        assert detail.subject(analysis, block, softmax) == ([softmax], "one kernel: Softmax_p1")
