"""Matches layer norm: (x - mean) / sqrt(variance + epsilon) * weight + bias."""

from collections.abc import Iterator

from rooflight.analysis.patterns.match import Match, fused_match
from rooflight.analysis.patterns.normalization import as_match, divisions, include_constant_op, uncentred_input
from rooflight.analysis.patterns.reader import Reader

FUSED = ("LayerNormalization", "SkipLayerNormalization", "EmbedLayerNormalization")


def find(reader: Reader) -> Iterator[Match]:
    for node in reader.nodes(*FUSED):
        yield fused_match("layer_norm", node)
    for division in divisions(reader):
        if not (x := uncentred_input(reader, division.squared)):
            continue
        if uncentred_input(reader, division.numerator) == x:
            scaled = include_constant_op(reader, division.output, "Mul")
            yield as_match(reader, "layer_norm", x, include_constant_op(reader, scaled, "Add"))
        elif division.numerator == x and (output := _keras_output(reader, division.output)):
            yield as_match(reader, "layer_norm", x, output)


def _keras_output(reader: Reader, scaled: str) -> str | None:
    """Returns the output of the variant that Keras exports: x * scale + (bias - mean * scale)."""
    for add in reader.consumers(scaled):
        shift = reader.maker(add.inputs[1], "Sub") if add.op == "Add" else None
        product = shift and reader.maker(shift.inputs[1], "Mul")
        if product and any(reader.maker(name, "ReduceMean") for name in product.inputs):
            return add.outputs[0]
    return None
