"""Dynamic dimensions that a session fixes. The CPU provider obeys the same overrides as any other."""

from dataclasses import replace

import numpy as np
import pytest

from rooflight.backends.context import ExecutionContext
from rooflight.backends.registry import find_provider
from rooflight.backends.static_dims import static_dims_warnings, with_static_dims
from rooflight.execution.worker.dimensions import named_sizes
from rooflight.execution.worker.session import open_session
from rooflight.execution.worker.target import Target
from rooflight.models.file import open_model
from rooflight.models.inputs.plan import plan_inputs
from rooflight.models.prepared import PreparedModel
from rooflight.records.spec import RunSpec
from tests.graphs import model, node, saved, value


@pytest.fixture
def path(tmp_path):
    return saved(model([node("Neg", "x", "y")], [value("x", ["rows", 2])], [value("y")]), tmp_path)


def test_only_a_name_with_one_size_is_fixed():
    declared = {"a": ["batch", "N", None], "b": ["batch", "N", 4], "absent": ["other"]}
    assert named_sizes(declared, {"a": (2, 3, 9), "b": (2, 5, 4)}) == {"batch": 2}


@pytest.mark.parametrize(
    ("provider", "options", "shared", "sizes"),
    [
        ("directml", {}, {}, {"rows": 5}),
        ("directml", {"static_dims": "0"}, {}, {}),
        ("directml", {}, {"x": "y"}, {}),
        ("cuda", {}, {}, {}),
    ],
)
def test_the_measured_sizes_are_fixed_and_named_in_a_warning(path, provider, options, shared, sizes):
    spec, file = RunSpec(str(path), provider, dims={"rows": 5}, options=options), open_model(str(path))
    prepared = PreparedModel(file, next(iter(plan_inputs(file, spec))), path, path, shared)
    context = ExecutionContext(spec, find_provider(provider), find_provider(provider).configure(spec), None)
    sized = with_static_dims(prepared, context)
    assert sized.target.dim_sizes == sizes and "static_dims" not in sized.target.options
    assert ["rows=5" in str(each) for each in static_dims_warnings(sized)] == [True] * len(sizes)


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(
    ("target", "declared_rows"),
    [
        (Target(static_dims="preferred", dim_sizes={"rows": 2}), [2, "rows", "rows"]),
        (Target(static_dims="required"), [2, 3, 2]),
    ],
)
def test_a_session_follows_the_sizes_that_it_is_fed(path, target, declared_rows, resident):
    session = open_session(replace(target, resident=resident), path)
    for rows, declared in zip((2, 3, 2), declared_rows, strict=True):
        session.bind({"x": np.ones((rows, 2), np.float32)}, {})
        session.run()
        assert session.outputs()["y"].tolist() == [[-1, -1]] * rows
        assert session._session.get_inputs()[0].shape == [declared, 2]
