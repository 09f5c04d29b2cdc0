from dataclasses import replace

import pytest
from onnx import TensorProto

from rooflight.analysis.patterns.find import find_patterns
from rooflight.models.describe import describe
from rooflight.models.file import open_model
from tests.analysis.patterns.spellings import END, SPELLINGS, Sketch, Spelling, rotary_model, rotate
from tests.graphs import value, weight

INPUTS = [value("x", [1, 3, 5, 8]), value("other", [1, 3, 5, 8]), value("cos"), value("sin")]


def rotary_in(proto):
    return [match for match in find_patterns(describe(proto)) if match.kind == "rotary_embedding"]


@pytest.mark.parametrize("shapes", [True, False])
@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_is_one_match_from_input_to_output(name, shapes):
    how = SPELLINGS[name]
    proto = rotary_model(how)
    if not shapes:
        proto.graph.input[0].type.tensor_type.ClearField("shape")
    (match,) = rotary_in(proto)
    graph = describe(proto)
    assert match.form == "decomposed"
    assert "x" in match.inputs
    assert len(match.inputs) == 3
    assert graph.outputs[0] in match.outputs or how.between
    assert ("interleaved" in match.variant, "partial" in match.variant) == (how.interleaved, how.rest > 0)
    assert not {graph.by_name[each].op for each in match.nodes} & {"Cos", "Sin", "Shape", "Div"}


def test_the_block_is_the_seven_nodes_that_move_data():
    graph = describe(rotary_model(SPELLINGS["run-time"]))
    (match,) = (each for each in find_patterns(graph) if each.kind == "rotary_embedding")
    assert sorted(graph.by_name[name].op for name in match.nodes) == [
        "Add",
        "Concat",
        "Mul",
        "Mul",
        "Neg",
        "Slice",
        "Slice",
    ]


@pytest.mark.parametrize("name", ["slice", "strided", "split-products"])
def test_it_is_found_between_quantize_and_dequantize_steps(name):
    assert len(rotary_in(rotary_model(replace(SPELLINGS[name], between="QDQ")))) == 1


def test_query_and_key_share_tables_but_no_node():
    g = Sketch()
    how = Spelling(products=True, backwards=True)
    query, key = rotary_in(g.model(INPUTS, *(rotate(g, how, x, "cos", "sin") for x in ("x", "other"))))
    assert not set(query.nodes) & set(key.nodes)


@pytest.mark.parametrize(
    ("op", "attributes", "found"),
    [
        ("RotaryEmbedding", {}, [("fused", "rotate-half")]),
        ("RotaryEmbedding", {"domain": "com.microsoft", "interleaved": 1}, [("fused", "interleaved")]),
        ("RotaryEmbedding", {"domain": "org.example"}, []),
        ("GroupQueryAttention", {"domain": "com.microsoft", "do_rotary": 1}, [("inside_attention", "rotate-half")]),
        ("Attention", {"domain": "com.microsoft", "do_rotary": 1}, [("inside_attention", "rotate-half")]),
        ("GroupQueryAttention", {"domain": "com.microsoft", "do_rotary": 0}, []),
    ],
)
def test_fused_forms(op, attributes, found):
    g = Sketch()
    matches = rotary_in(g.model(INPUTS, g(op, "x", "cos", "sin", **attributes)))
    assert [(match.form, match.variant) for match in matches] == found


def part(g, start, stop, x="x", axis=3):
    return g("Slice", x, [start], [stop], [axis])


def rotate_half(g, first, second, x="x", axis=3):
    return g("Add", g("Mul", x, "cos"), g("Mul", g("Concat", first, second, axis=axis), "sin"))


def half_products(g, cos="cos", sin="sin", op="Sub", second_sin=None):
    a, b = part(g, 0, 4), part(g, 4, END)
    first = g(op, g("Mul", a, cos), g("Mul", b, sin))
    return g("Concat", first, g("Add", g("Mul", b, cos), g("Mul", a, second_sin or sin)), axis=3)


def learned(g):
    g.weights.append(weight(f"w{len(g.weights)}", 8, 4))
    return g("MatMul", "other", g.weights[-1].name)


def thirds(g):
    bound = g("Div", g("Gather", g("Shape", "cos"), [3]), [3])
    first, second = g("Slice", "cos", [0], bound, [3]), g("Slice", "cos", bound, [END], [3])
    return g("Add", g("Mul", "cos", "x"), g("Mul", g("Concat", g("Neg", second), first, axis=3), "sin"))


LOOK_ALIKES = {
    "neg and sin alone": lambda g: g("Add", g("Neg", "x"), g("Mul", g("Sin", "x"), "cos")),
    "glu": lambda g: g("Mul", part(g, 0, 4), g("Sigmoid", part(g, 4, END))),
    "coupling layer": lambda g: g(
        "Concat", part(g, 0, 4), g("Add", g("Mul", part(g, 4, END), g("Exp", g("Neg", "cos"))), "sin"), axis=3
    ),
    "no negation": lambda g: rotate_half(g, part(g, 4, END), part(g, 0, 4)),
    "both negated": lambda g: rotate_half(g, g("Neg", part(g, 4, END)), g("Neg", part(g, 0, 4))),
    "not swapped": lambda g: rotate_half(g, g("Neg", part(g, 0, 4)), part(g, 4, END)),
    "uneven": lambda g: rotate_half(g, g("Neg", part(g, 3, END)), part(g, 0, 3)),
    "uneven at run time": thirds,
    "overlapping": lambda g: rotate_half(g, g("Neg", part(g, 2, 6)), part(g, 0, 4)),
    "halves of two tensors": lambda g: rotate_half(g, g("Neg", part(g, 4, END, "other")), part(g, 0, 4)),
    "halves of another tensor": lambda g: rotate_half(g, g("Neg", part(g, 4, END)), part(g, 0, 4), "other"),
    "a shift in time": lambda g: rotate_half(g, g("Neg", part(g, 2, END, axis=2)), part(g, 0, 2, axis=2), axis=2),
    "a hyperbolic turn": lambda g: half_products(g, op="Add"),
    "three factors": lambda g: half_products(g, second_sin="other"),
    "a complex mask": lambda g: half_products(g, learned(g), learned(g)),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes_are_not_matched(name):
    g = Sketch()
    assert rotary_in(g.model(INPUTS, LOOK_ALIKES[name](g))) == []


@pytest.mark.parametrize("real", [half_products, lambda g: rotate_half(g, g("Neg", part(g, 4, END)), part(g, 0, 4))])
def test_the_look_alikes_are_one_change_from_a_match(real):
    g = Sketch()
    assert len(rotary_in(g.model(INPUTS, real(g), dtype=TensorProto.FLOAT))) == 1


@pytest.mark.parametrize(
    ("sample", "forms"),
    [("rope-fused", ["fused"]), ("llama-decoder", ["decomposed"] * 8), ("llama-gqa", ["inside_attention"] * 4)],
)
def test_samples(sample, forms):
    matches = find_patterns(open_model(f"sample:{sample}").graph)
    assert [match.form for match in matches if match.kind == "rotary_embedding"] == forms
