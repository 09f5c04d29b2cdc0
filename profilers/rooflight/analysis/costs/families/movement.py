"""Cost rules for ops that copy data or return a view of it, and do no arithmetic."""

from rooflight.analysis.costs.rule import Call, Work, divide, rule

NO_ARITHMETIC = "none: it only moves data"


@rule("""
    Transpose Concat Split Expand Tile DepthToSpace SpaceToDepth ReverseSequence ConstantOfShape Constant OneHot
    Memcpy MemcpyToHost MemcpyFromHost ReorderInput ReorderOutput UnfoldTensor SplitToSequence ConcatFromSequence
    SequenceConstruct SequenceAt SequenceInsert SequenceErase SequenceEmpty
""")
def copy(call: Call) -> Work:
    return Work(0, NO_ARITHMETIC)


@rule("Reshape Flatten Squeeze Unsqueeze Identity ExpandDims BitCast Optional OptionalGetElement")
def view(call: Call) -> Work:
    result = call.output(0)
    if result and result.name in call.context.outputs:
        return Work(
            0, NO_ARITHMETIC, "a copy, as a model's output needs memory of its own", _skip_all_but_first_input(call)
        )
    return alias(call)


def alias(call: Call) -> Work:
    how = "none: the result is a view of the input's memory"
    return Work(0, "none", how, call.no_reads, call.no_writes, tuple((i, 0) for i in call.no_writes))


@rule("Dropout")
def dropout(call: Call) -> Work:
    """Outside training, Dropout is an identity that may also write a mask."""
    training = call.input(2)
    if training and training.data != (0,):
        return Work(2 * call.size(), "2 per element (draw, scale)")
    return copy(call) if call.output(1) else view(call)


@rule("Shape Size EyeLike SequenceLength OptionalHasElement")
def metadata(call: Call) -> Work:
    return Work(0, "none", "only the result: the input's data is not read", call.no_reads)


@rule("Slice DynamicSlice Crop CenterCropPad Pad Compress")
def slice_or_pad(call: Call) -> Work:
    taken = min(call.size(), call.out_size())
    return Work(0, NO_ARITHMETIC, f"the {taken:,} elements taken, and the result", {0: taken})


@rule("Trilu")
def triangle(call: Call) -> Work:
    rows, columns = call.shape()[-2:]
    offset = call.input(1)
    if offset and not offset.data:
        return copy(call)
    diagonal = int(offset.data[0]) if offset and offset.data else 0
    if call.attribute("upper", 1):  # the lower triangle of the transpose
        rows, columns, diagonal = columns, rows, -diagonal
    kept = _triangle_size(rows + diagonal, columns) - _triangle_size(diagonal, columns)
    return Work(0, NO_ARITHMETIC, "the triangle kept, and the result", {0: divide(call.size(), rows * columns) * kept})


def _triangle_size(rows: int, columns: int) -> int:
    """Counts the elements of a lower triangle: 1 + 2 + ... over `rows` rows, none longer than `columns`."""
    diagonal_rows = max(0, min(rows, columns))
    return diagonal_rows * (diagonal_rows + 1) // 2 + max(0, rows - columns) * columns


@rule("If Loop Scan SequenceMap")
def control_flow(call: Call) -> Work:
    how = "none: the kernels of its body are counted on their own"
    return Work(0, how, how, call.no_reads, call.no_writes)


def _skip_all_but_first_input(call: Call) -> dict[int, int]:
    return {position: 0 for position in call.no_reads if position}
