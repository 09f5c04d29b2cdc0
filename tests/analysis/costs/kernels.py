"""Synthetic kernels, written briefly."""

from rooflight.records.kernel import Kernel, Tensor


def t(*shape, dtype="float32", name=None, **fields):
    """A tensor. Unless named, it gets a name of its own from `op`."""
    return Tensor(name or "?", dtype, shape, **fields)


def w(*shape, **fields):
    return t(*shape, constant=True, **fields)


def ints(*shape, **fields):
    return t(*shape, dtype="int64", **fields)


def op(kind, inputs, outputs, time_ms=1.0, *, name=None, attributes=None, **fields):
    name = name or kind

    def named(tensors, role):
        for i, each in enumerate(tensors):
            unnamed = each and each.name == "?"
            yield Tensor(f"{name}.{role}{i}", each.dtype, each.shape, each.constant, each.data) if unnamed else each

    fields = {"provider": "cpu", "timing": "kernel", "samples_ms": (time_ms,), **fields}
    operands = {"inputs": tuple(named(inputs, "in")), "outputs": tuple(named(outputs, "out"))}
    return Kernel(name, kind, attributes=attributes or {}, **operands, **fields)
