"""Cost rules for fused attention. The scores are not memory traffic, and pairs that a causal mask hides are free."""

from dataclasses import replace

from rooflight.analysis.costs.families.normalization import SOFTMAX_STEPS
from rooflight.analysis.costs.families.rotary import ROTARY_STEPS
from rooflight.analysis.costs.rule import Call, UnknownCostError, Work, divide, rule
from rooflight.records import elements


def attention_work(heads: int, pairs: int, widths: int) -> Work:
    """Returns the work of attention. `heads` counts the whole batch, and `widths` is key width plus value width."""
    steps = SOFTMAX_STEPS + 1
    return Work(
        heads * pairs * (2 * widths + steps),
        f"{heads * pairs:,} query-key pairs over all heads × (2 × {widths} for the products + {steps} for softmax)",
    )


def visible_pairs(queries: int, keys: int, causal: bool, window: int = 0) -> int:
    """Counts the unmasked query-key pairs.

    Under a causal mask the last query sees every key, and each earlier query sees one key fewer.
    """
    if not causal:
        return queries * keys
    max_keys = min(keys, window) if window > 0 else keys

    def up_to(position: int) -> int:
        triangle = min(position, max_keys)
        return triangle * (triangle + 1) // 2 + (position - triangle) * max_keys

    return up_to(keys) - up_to(max(0, keys - queries))


@rule("GroupQueryAttention")
def group_query_attention(call: Call) -> Work:
    """Identifies operands by their rank, because their positions shift in a trace without its model."""
    batch, queries, hidden = call.out_shape()
    _, kv_heads, capacity, width = call.out_shape(1)
    caches = [i for i in range(1, 5) if call.has(i) and len(call.shape(i)) == 4]
    fixed_size = bool(caches) and call.shape(caches[0])[2] == capacity
    keys = min(capacity, _filled_cache_rows(call, queries, length=6)) if fixed_size else capacity
    window = call.attribute("local_window_size", 0)
    pairs = visible_pairs(queries, keys, bool(call.attribute("causal", 1)), window)
    work = attention_work(batch * divide(hidden, width), pairs, 2 * width)
    if fixed_size and call.context.share_kv:
        cached = max(0, keys - queries)
        cached = min(cached, window) if window > 0 else cached
        work = _with_shared_cache(work, caches, batch * kv_heads * width, cached, queries)
    else:
        work = replace(work, how_bytes="each operand once: the past cache is read and the whole present one written")
    tables, rotated = _rotary_table_inputs(call), built_in_rotary(call)[0]
    return replace(
        work,
        flops=(work.flops or 0) + ROTARY_STEPS * rotated,
        how_flops=work.how_flops + (f", and {ROTARY_STEPS} × {rotated:,} rotated elements" if rotated else ""),
        reads={**work.reads, **{i: min(call.size(i), queries * call.shape(i)[1]) for i in tables}},
        how_bytes=work.how_bytes + ("; only the new tokens' rows of cos and sin" if tables else ""),
    )


def built_in_rotary(call: Call) -> tuple[int, int]:
    """Counts the query and key elements that a GroupQueryAttention rotates, and the cos and sin elements it reads."""
    batch, queries, hidden = call.out_shape()
    _, kv_heads, _, width = call.out_shape(1)
    rotated = sum(call.shape(i)[1] for i in _rotary_table_inputs(call))
    return batch * queries * (divide(hidden, width) + kv_heads) * rotated, queries * rotated


def _rotary_table_inputs(call: Call) -> list[int]:
    """Returns the positions of the cos and sin inputs."""
    operands = enumerate(call.kernel.inputs[:9])
    return [i for i, t in operands if t and len(t.shape or ()) == 2 and t.size and elements.is_float(t.dtype)]


def _filled_cache_rows(call: Call, queries: int, length: int | None = None) -> int:
    """Counts the rows of a fixed-size KV cache that hold tokens. `length` is the position of the input that says so."""
    given = call.input(length) if length else None
    if given and given.data and call.kernel.operands_complete:
        return int(given.data[0])
    if call.context.decoding:
        return call.context.decoding.cached_tokens + queries
    raise UnknownCostError("how much of the cache is filled was not recorded")


def _with_shared_cache(work: Work, caches: list[int], row: int, cached: int, new: int) -> Work:
    """Counts a shared KV cache's traffic as its filled rows read and its new rows written."""
    return replace(
        work,
        how_bytes=f"the shared cache's {cached:,} filled rows read and {new:,} new ones written, and the rest in full",
        reads=dict.fromkeys(caches, row * cached),
        writes=dict.fromkeys(range(1, len(caches) + 1), row * new),
        aliases=tuple(enumerate(caches, 1)),
    )


@rule("MultiHeadAttention DecoderMaskedMultiHeadAttention")
def multi_head_attention(call: Call) -> Work:
    batch, queries, hidden = call.out_shape()
    heads = call.attribute("num_heads", 1)  # the products' FLOPs do not depend on it
    query = call.shape(0)
    widths = (query[-1] if len(query) == 5 else divide(query[-1], heads if call.has(1) else 3 * heads)) + divide(
        hidden, heads
    )
    key = call.shape(1) if call.has(1) else query
    first = 5 if call.kernel.op.startswith("Decoder") else 6
    caches = [i for i in (first, first + 1) if call.has(i)]
    in_place = bool(caches) and call.output(1) is not None and call.shape(first) == call.out_shape(1)
    cached = _filled_cache_rows(call, 0) if in_place else call.shape(first)[2] if caches else 0
    keys = key[2] if len(key) == 4 else cached + key[1]
    work = attention_work(
        batch * heads, visible_pairs(queries, keys, bool(call.attribute("unidirectional", 0))), widths
    )
    return (
        _with_shared_cache(work, caches, batch * hidden, cached, queries)
        if in_place and call.context.share_kv
        else work
    )


@rule("Attention FlexAttention")
def attention(call: Call) -> Work:
    """Handles ONNX's op, which takes Q, K and V, and ONNX Runtime's op of the same name, which takes weights.

    A trace without its model has no domains, so the operands' shapes tell the two apart.
    """
    if call.kernel.domain == "com.microsoft" or not call.has(1) or len(call.shape(1)) < 3:
        return projected_attention(call)
    query, key, value = (call.shape(i) for i in range(3))
    if len(query) == 4:
        heads, widths = query[1], query[3] + value[3]
    else:
        heads = call.attribute("q_num_heads")
        widths = divide(query[2], heads) + divide(value[2], call.attribute("kv_num_heads"))
    queries, cached = query[-2], call.shape(4)[2] if call.has(4) else 0
    keys, causal = cached + key[-2], bool(call.attribute("is_causal", 0))
    pairs = visible_pairs(queries, keys, False)
    if causal:  # its mask starts at the top left: queries past the last key see them all
        masked = min(queries, key[-2])
        pairs = visible_pairs(masked, keys if call.has(6) else cached + masked, True) + (queries - masked) * keys
    return attention_work(query[0] * heads, pairs, widths)


@rule("QAttention DecoderMaskedSelfAttention")
def projected_attention(call: Call) -> Work:
    """Counts the Q, K and V projections, and then attention."""
    batch, queries, depth = call.shape(0)
    hidden, heads = call.out_shape()[-1], call.attribute("num_heads", 1)
    sizes = call.attribute("qkv_hidden_sizes", [hidden] * 3)
    keys = call.out_shape(1)[3] if call.output(1) else queries
    if call.attribute("past_present_share_buffer", 0):
        keys = min(keys, _filled_cache_rows(call, queries))
    pairs = visible_pairs(queries, keys, bool(call.attribute("unidirectional", 0)))
    work = attention_work(batch * heads, pairs, divide(sizes[0] + sizes[2], heads))
    projected = batch * queries * sum(sizes)
    return Work(
        (work.flops or 0) + projected * (2 * depth + 1),
        f"2 × {projected:,} × {depth:,} and a bias for the projections, and {work.how_flops}",
        weights_missing=not call.kernel.operands_complete,
    )


@rule("LinearAttention")
def linear_attention(call: Call) -> Work:
    """Each token updates the recurrent state, then each query head reads it."""
    tokens, state = call.shape(0)[1], call.out_size(1)
    update_rule = call.attribute("update_rule", "gated_delta")
    readers = max(1, divide(call.attribute("q_num_heads"), call.attribute("kv_num_heads")))
    steps = 2 + 2 * readers + ("gated" in update_rule) + 2 * ("delta" in update_rule)
    return Work(tokens * state * steps, f"{tokens:,} tokens × {state:,} state elements × {steps} (update and read)")
