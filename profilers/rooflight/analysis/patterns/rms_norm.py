"""Matches RMS norm: x / sqrt(mean(x²) + epsilon) * weight."""

from collections.abc import Iterator

from rooflight.analysis.patterns.match import Match, fused_match
from rooflight.analysis.patterns.normalization import as_match, divisions, include_constant_op, uncentred_input
from rooflight.analysis.patterns.reader import Reader

FUSED = ("RMSNormalization", "SimplifiedLayerNormalization", "SkipSimplifiedLayerNormalization")


def find(reader: Reader) -> Iterator[Match]:
    for node in reader.nodes(*FUSED):
        yield fused_match("rms_norm", node)
    for division in divisions(reader):
        if division.numerator == division.squared and not uncentred_input(reader, division.squared):
            yield as_match(reader, "rms_norm", division.squared, include_constant_op(reader, division.output, "Mul"))
