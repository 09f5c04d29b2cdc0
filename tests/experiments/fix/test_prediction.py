"""A rewrite is credited only with the findings that it really treated. The findings here are synthetic."""

from types import SimpleNamespace

import pytest

from rooflight.experiments.fix import prediction


def graph(names):
    return SimpleNamespace(nodes=[SimpleNamespace(name=name) for name in names.split()])


def finding(fix, gain_ms, *kernels):
    return SimpleNamespace(fix=fix, recoverable_ms=gain_ms, weight=gain_ms or 0, kernels=kernels)


@pytest.mark.parametrize(
    ("left", "expected_ms"),
    [
        ("fused_attention fused_norm gelu", 5 + 2),
        ("scores softmax fused_norm gelu", 2),
        ("scores softmax mean divide fused_gelu", None),
        ("fused_attention fused_norm fused_gelu", None),  # One of the treated findings has no figure.
    ],
)
def test_only_what_changed_is_predicted(left, expected_ms, monkeypatch):
    nodes = "scores softmax mean divide gelu"
    kernels = [SimpleNamespace(kernel=SimpleNamespace(source_nodes=(name,))) for name in nodes.split()]
    overlapping, without_figure, other_fix = finding("fuse", 1, 1), finding("fuse", None, 4), finding("other", 9, 0)
    findings = [overlapping, finding("fuse", 5, 0, 1), finding("fuse", 2, 2, 3), without_figure, other_fix]
    monkeypatch.setattr(prediction, "RULES", [lambda analysis: findings])
    analysis = SimpleNamespace(kernels=kernels, back_to_back=None)
    assert prediction.predict_ms(analysis, "fuse", graph(nodes), graph(left)) == expected_ms
