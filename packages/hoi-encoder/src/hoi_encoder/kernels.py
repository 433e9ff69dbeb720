"""Divided attention in Triton, forward and backward, on q, k and v where they lie.

The patches are counted group by group: tube by tube over time, and frame by frame over space. A
patch's rank in that order is its place. A span is a run of places that holds whole groups: one
large group, or as many small ones as fill a tile. Each program owns one tile of a span for one
head, and looks only within that span.

CLS takes no row of any tile. As a key it starts each patch's softmax. As a query it meets each
tile's keys in that tile's program, and a second kernel joins those parts in a fixed order.
"""

import triton
import triton.language as tl


@triton.jit
def _program(HEADS: tl.constexpr, TILES: tl.constexpr):
    """Its clip, tile and head. The grid has one axis, since the other two end at 65,535."""
    index = tl.program_id(0)
    return (index // (HEADS * TILES)).to(tl.int64), index // HEADS % TILES, index % HEADS


@triton.jit
def _span(tile, PLACES: tl.constexpr, SPAN: tl.constexpr, BLOCK: tl.constexpr):
    """The tile's first place, then the start and the end of its span."""
    each: tl.constexpr = (SPAN + BLOCK - 1) // BLOCK
    start = tile // each * SPAN
    return start + tile % each * BLOCK, start, tl.minimum(start + SPAN, PLACES)


@triton.jit
def _tile(
    first,
    end,
    PLACES: tl.constexpr,
    MEMBERS: tl.constexpr,
    OVER_TIME: tl.constexpr,
    CLS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """The token and the group of BLOCK places, and which of them exist."""
    place = first + tl.arange(0, BLOCK)
    group = place // MEMBERS
    token = place % MEMBERS * (PLACES // MEMBERS) + group if OVER_TIME else place
    return CLS + token, group, place < end


@triton.jit
def _rows(base, token, exists, STEP: tl.constexpr, DIM: tl.constexpr, WIDE: tl.constexpr):
    channel = tl.arange(0, WIDE)[None, :]
    return tl.load(base + token[:, None] * STEP + channel, exists[:, None] & (channel < DIM), 0.0)


@triton.jit
def _put_rows(base, token, exists, rows, STEP: tl.constexpr, DIM: tl.constexpr, WIDE: tl.constexpr):
    channel = tl.arange(0, WIDE)[None, :]
    tl.store(base + token[:, None] * STEP + channel, rows, exists[:, None] & (channel < DIM))


@triton.jit
def _row(base, DIM: tl.constexpr, WIDE: tl.constexpr):
    channel = tl.arange(0, WIDE)
    return tl.load(base + channel, channel < DIM, 0.0).to(tl.float32)


@triton.jit
def _put_row(base, row, DIM: tl.constexpr, WIDE: tl.constexpr):
    channel = tl.arange(0, WIDE)
    tl.store(base + channel, row, channel < DIM)


@triton.jit
def _product(a, b):
    return tl.dot(a.to(b.dtype), b, input_precision="ieee")


@triton.jit
def forward(
    packed,
    mixed,
    log_totals,
    parts,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    WIDE: tl.constexpr,
    PLACES: tl.constexpr,
    TILES: tl.constexpr,
    CLS: tl.constexpr,
    MEMBERS: tl.constexpr,
    OVER_TIME: tl.constexpr,
    SPAN: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Fills the patches' rows of `mixed` and `log_totals`, and this tile's part of CLS's."""
    D: tl.constexpr = HEADS * DIM
    L: tl.constexpr = CLS + PLACES
    SCALE: tl.constexpr = DIM**-0.5
    clip, tile, head = _program(HEADS, TILES)
    queries = packed + clip * L * 3 * D + head * DIM
    keys, values = queries + D, queries + 2 * D
    first, start, end = _span(tile, PLACES, SPAN, BLOCK)
    token, group, exists = _tile(first, end, PLACES, MEMBERS, OVER_TIME, CLS, BLOCK)
    q = _rows(queries, token, exists, 3 * D, DIM, WIDE)

    top = tl.full([BLOCK], -1e30, tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    out = tl.zeros([BLOCK, WIDE], tl.float32)
    if CLS:
        top = SCALE * tl.sum(q * _row(keys, DIM, WIDE)[None, :], 1)
        total += 1
        out += _row(values, DIM, WIDE)[None, :]
    for offset in range(0, SPAN, BLOCK):
        other, theirs, there = _tile(start + offset, end, PLACES, MEMBERS, OVER_TIME, CLS, BLOCK)
        logits = SCALE * _product(q, tl.trans(_rows(keys, other, there, 3 * D, DIM, WIDE)))
        logits = tl.where((group[:, None] == theirs[None, :]) & there[None, :], logits, -1e30)
        higher = tl.maximum(top, tl.max(logits, 1))
        weights, fade = tl.exp(logits - higher[:, None]), tl.exp(top - higher)
        out = out * fade[:, None] + _product(weights, _rows(values, other, there, 3 * D, DIM, WIDE))
        total, top = total * fade + tl.sum(weights, 1), higher
    _put_rows(mixed + clip * L * D + head * DIM, token, exists, out / total[:, None], D, DIM, WIDE)
    tl.store(log_totals + (clip * HEADS + head) * L + token, top + tl.log(total), exists)

    if CLS:
        k = _rows(keys, token, exists, 3 * D, DIM, WIDE)
        v = _rows(values, token, exists, 3 * D, DIM, WIDE)
        seen = tl.where(exists, SCALE * tl.sum(k * _row(queries, DIM, WIDE)[None, :], 1), -1e30)
        peak = tl.max(seen, 0)
        shares = tl.exp(seen - peak)
        part = parts + ((clip * HEADS + head) * TILES + tile) * 3 * DIM
        _put_row(part, tl.sum(shares[:, None] * v, 0), DIM, WIDE)
        tl.store(part + DIM, peak)
        tl.store(part + 2 * DIM, tl.sum(shares, 0))


@triton.jit
def forward_cls(
    packed,
    mixed,
    log_totals,
    parts,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    WIDE: tl.constexpr,
    PLACES: tl.constexpr,
    TILES: tl.constexpr,
):
    """CLS's row: its attention to itself, joined with each tile's part."""
    D: tl.constexpr = HEADS * DIM
    L: tl.constexpr = 1 + PLACES
    clip, _, head = _program(HEADS, 1)
    own = packed + clip * L * 3 * D + head * DIM
    top = DIM**-0.5 * tl.sum(_row(own, DIM, WIDE) * _row(own + D, DIM, WIDE), 0)
    total, out = tl.full([], 1, tl.float32), _row(own + 2 * D, DIM, WIDE)
    for tile in range(TILES):
        part = parts + ((clip * HEADS + head) * TILES + tile) * 3 * DIM
        peak = tl.load(part + DIM)
        higher = tl.maximum(top, peak)
        fade, gain = tl.exp(top - higher), tl.exp(peak - higher)
        out = out * fade + _row(part, DIM, WIDE) * gain
        total, top = total * fade + tl.load(part + 2 * DIM) * gain, higher
    _put_row(mixed + clip * L * D + head * DIM, out / total, DIM, WIDE)
    tl.store(log_totals + (clip * HEADS + head) * L, top + tl.log(total))


@triton.jit
def backward(
    packed,
    mixed,
    log_totals,
    d_mixed,
    d_packed,
    parts,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    WIDE: tl.constexpr,
    PLACES: tl.constexpr,
    TILES: tl.constexpr,
    CLS: tl.constexpr,
    MEMBERS: tl.constexpr,
    OVER_TIME: tl.constexpr,
    SPAN: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Fills the patches' rows of `d_packed`, and this tile's part of CLS's."""
    D: tl.constexpr = HEADS * DIM
    L: tl.constexpr = CLS + PLACES
    SCALE: tl.constexpr = DIM**-0.5
    clip, tile, head = _program(HEADS, TILES)
    wide, narrow = clip * L * 3 * D + head * DIM, clip * L * D + head * DIM
    queries, keys, values = packed + wide, packed + wide + D, packed + wide + 2 * D
    outs, d_outs, logs = mixed + narrow, d_mixed + narrow, log_totals + (clip * HEADS + head) * L
    part = parts + ((clip * HEADS + head) * TILES + tile) * 3 * DIM
    first, start, end = _span(tile, PLACES, SPAN, BLOCK)
    token, group, exists = _tile(first, end, PLACES, MEMBERS, OVER_TIME, CLS, BLOCK)

    # The tile as queries. A row that does not exist has no gradient to pass on.
    q = _rows(queries, token, exists, 3 * D, DIM, WIDE)
    d_out = _rows(d_outs, token, exists, D, DIM, WIDE)
    mean = tl.sum(d_out.to(tl.float32) * _rows(outs, token, exists, D, DIM, WIDE), 1)
    log = tl.load(logs + token, exists, 0.0)
    dq = tl.zeros([BLOCK, WIDE], tl.float32)
    if CLS:
        k_cls, v_cls = _row(keys, DIM, WIDE)[None, :], _row(values, DIM, WIDE)[None, :]
        on_cls = tl.exp(SCALE * tl.sum(q * k_cls, 1) - log)
        d_on_cls = on_cls * (tl.sum(d_out * v_cls, 1) - mean)
        dq += d_on_cls[:, None] * k_cls
        _put_row(part + DIM, SCALE * tl.sum(d_on_cls[:, None] * q, 0), DIM, WIDE)
        _put_row(part + 2 * DIM, tl.sum(on_cls[:, None] * d_out, 0), DIM, WIDE)
    for offset in range(0, SPAN, BLOCK):
        other, theirs, there = _tile(start + offset, end, PLACES, MEMBERS, OVER_TIME, CLS, BLOCK)
        their_k = _rows(keys, other, there, 3 * D, DIM, WIDE)
        their_v = _rows(values, other, there, 3 * D, DIM, WIDE)
        logits = SCALE * _product(q, tl.trans(their_k)) - log[:, None]
        meet = (group[:, None] == theirs[None, :]) & there[None, :]
        weights = tl.exp(tl.where(meet, logits, -1e30))
        dq += _product(weights * (_product(d_out, tl.trans(their_v)) - mean[:, None]), their_k)
    _put_rows(d_packed + wide, token, exists, SCALE * dq, 3 * D, DIM, WIDE)

    # The tile as keys and values.
    k = _rows(keys, token, exists, 3 * D, DIM, WIDE)
    v = _rows(values, token, exists, 3 * D, DIM, WIDE)
    dk, dv = tl.zeros([BLOCK, WIDE], tl.float32), tl.zeros([BLOCK, WIDE], tl.float32)
    if CLS:
        q_cls, d_cls = _row(queries, DIM, WIDE)[None, :], _row(d_outs, DIM, WIDE)[None, :]
        seen = tl.exp(tl.where(exists, SCALE * tl.sum(k * q_cls, 1) - tl.load(logs), -1e30))
        d_seen = seen * tl.sum((v - _row(outs, DIM, WIDE)[None, :]) * d_cls, 1)
        dk += d_seen[:, None] * q_cls
        dv += seen[:, None] * d_cls
        _put_row(part, SCALE * tl.sum(d_seen[:, None] * k, 0), DIM, WIDE)
    for offset in range(0, SPAN, BLOCK):
        other, theirs, there = _tile(start + offset, end, PLACES, MEMBERS, OVER_TIME, CLS, BLOCK)
        their_q = _rows(queries, other, there, 3 * D, DIM, WIDE)
        their_d = _rows(d_outs, other, there, D, DIM, WIDE)
        means = tl.sum(their_d.to(tl.float32) * _rows(outs, other, there, D, DIM, WIDE), 1)
        logits = SCALE * _product(k, tl.trans(their_q)) - tl.load(logs + other, there, 0.0)[None, :]
        meet = (group[:, None] == theirs[None, :]) & exists[:, None] & there[None, :]
        weights = tl.exp(tl.where(meet, logits, -1e30))
        dv += _product(weights, their_d)
        dk += _product(weights * (_product(v, tl.trans(their_d)) - means[None, :]), their_q)
    _put_rows(d_packed + wide + D, token, exists, SCALE * dk, 3 * D, DIM, WIDE)
    _put_rows(d_packed + wide + 2 * D, token, exists, dv, 3 * D, DIM, WIDE)


@triton.jit
def backward_cls(
    packed,
    mixed,
    log_totals,
    d_mixed,
    d_packed,
    parts,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    WIDE: tl.constexpr,
    PLACES: tl.constexpr,
    TILES: tl.constexpr,
):
    """CLS's row of `d_packed`: from its attention to itself, plus each tile's part."""
    D: tl.constexpr = HEADS * DIM
    L: tl.constexpr = 1 + PLACES
    SCALE: tl.constexpr = DIM**-0.5
    clip, _, head = _program(HEADS, 1)
    wide, narrow = clip * L * 3 * D + head * DIM, clip * L * D + head * DIM
    q, k = _row(packed + wide, DIM, WIDE), _row(packed + wide + D, DIM, WIDE)
    away = _row(packed + wide + 2 * D, DIM, WIDE) - _row(mixed + narrow, DIM, WIDE)
    d_out = _row(d_mixed + narrow, DIM, WIDE)
    weight = tl.exp(SCALE * tl.sum(q * k, 0) - tl.load(log_totals + (clip * HEADS + head) * L))
    d_logit = SCALE * weight * tl.sum(away * d_out, 0)
    dq, dk, dv = d_logit * k, d_logit * q, weight * d_out
    for tile in range(TILES):
        part = parts + ((clip * HEADS + head) * TILES + tile) * 3 * DIM
        dq += _row(part, DIM, WIDE)
        dk += _row(part + DIM, DIM, WIDE)
        dv += _row(part + 2 * DIM, DIM, WIDE)
    _put_row(d_packed + wide, dq, DIM, WIDE)
    _put_row(d_packed + wide + D, dk, DIM, WIDE)
    _put_row(d_packed + wide + 2 * D, dv, DIM, WIDE)
