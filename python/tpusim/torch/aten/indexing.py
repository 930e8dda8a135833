"""Ops that read or write where the data says.

PyTorch raises an error for an index out of range. Here, as on a TPU, a read is clamped and a write
is dropped, so ids in the padding may hold anything.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .table import Call, Operand, at_least_1d, cast, op


@op("embedding")
def embedding(call: Call, table: Array, ids: Array, *_: Any) -> Array:
    return index_select(call, table, 0, ids)


@op("index_select")
def index_select(call: Call, x: Array, dim: int, index: Array) -> Array:
    return jnp.take(at_least_1d(x), index, dim, mode="clip").reshape(call.shape)


def _subscripts(indices: Sequence[Array | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


@op("index.Tensor _unsafe_index.Tensor")
def index(call: Call, x: Array, indices: Sequence[Array | None]) -> Array:
    return x.at[_subscripts(indices)].get(mode="clip")


@op("index_put _unsafe_index_put")
def index_put(
    call: Call, x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool
) -> Array:
    values = cast(values, x.dtype)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if not any(index.dtype == bool for _, index in given):
        places = x.at[_subscripts(indices)]
        return (places.add if accumulate else places.set)(values, mode="drop")
    if len(given) > 1:
        raise NotImplementedError("a mask beside other indices selects a count that the data sets")
    axis, mask = given[0]
    rest = x.ndim - axis - mask.ndim
    if values.ndim > rest and values.shape[-rest - 1] != 1:  # One for each element of the mask.
        values = jnp.take(values, _ranks(mask), -rest - 1 + values.ndim, mode="clip")
    elif values.ndim > rest:
        values = jnp.expand_dims(values, range(-rest - mask.ndim, -rest - 1))
    chosen = mask.reshape(mask.shape + (1,) * rest)
    return jnp.where(chosen, x + values if accumulate else values, x).reshape(x.shape)


def _ranks(mask: Array) -> Array:
    """How many chosen elements come before each one."""
    return (jnp.cumsum(mask.ravel()) - 1).reshape(mask.shape)


@op("masked_scatter")
def masked_scatter(call: Call, x: Array, mask: Array, source: Array) -> Array:
    mask = jnp.broadcast_to(mask, call.shape)
    return jnp.where(mask, jnp.take(source, _ranks(mask), mode="clip") if source.size else x, x)


def _corner(x: Array, shape: Sequence[int]) -> Array:
    return lax.slice(x, (0,) * x.ndim, shape)


@op("gather")
def gather(call: Call, x: Array, dim: int, index: Array, _: bool) -> Array:
    x, index = at_least_1d(x), at_least_1d(index)
    if not index.size:
        return jnp.zeros(call.shape, call.dtype)
    shape = list(index.shape)
    shape[dim] = x.shape[dim]
    return jnp.take_along_axis(_corner(x, shape), index, dim, mode="clip").reshape(call.shape)


def _scatter(x: Array, dim: int, index: Array, source: Operand, how: str) -> Array:
    line, index, source = at_least_1d(x), at_least_1d(index), cast(source, x.dtype)
    if not index.size:
        return x
    places = list(jnp.indices(index.shape, sparse=True))
    places[dim] = index
    part = _corner(source, index.shape) if source.ndim else source
    written: Array = getattr(line.at[tuple(places)], how)(part, mode="drop")
    return written.reshape(x.shape)


@op("scatter.src scatter.value")
def scatter(call: Call, x: Array, dim: int, index: Array, source: Operand) -> Array:
    return _scatter(x, dim, index, source, "set")


@op("scatter_add scatter.reduce scatter.value_reduce")
def scatter_add(
    call: Call, x: Array, dim: int, index: Array, source: Operand, reduce: str = "add"
) -> Array:
    return _scatter(x, dim, index, source, reduce)


@op("scatter_reduce.two")
def scatter_reduce(
    call: Call, x: Array, dim: int, index: Array, source: Array, reduce: str, include_self: bool
) -> Array:
    how = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}[reduce]
    if not include_self:  # For an extreme, any one of the values is as good a start as none.
        x = _scatter(x, dim, index, {"add": 0, "multiply": 1}.get(how, source), "set")
    result = _scatter(x, dim, index, source, how)
    if reduce != "mean":
        return result
    counts = _scatter(jnp.full(x.shape, int(include_self), x.dtype), dim, index, 1, "add")
    divide = jnp.floor_divide if jnp.issubdtype(x.dtype, jnp.integer) else jnp.divide
    return divide(result, jnp.maximum(counts, 1))


@op("index_reduce")
def index_reduce(call: Call, x: Array, dim: int, index: Array, source: Array, *how: Any) -> Array:
    source = at_least_1d(source)
    spread = lax.broadcast_in_dim(index.ravel(), source.shape, [dim % source.ndim])
    return scatter_reduce(call, x, dim, spread, source, *how)


@op("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    table: Array,
    ids: Array,
    offsets: Array,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Array | None,
    include_last_offset: bool,
    padding_id: int,
) -> list[Array | None]:
    count = call.shape[0]
    bags = (offsets[:, None] <= jnp.arange(ids.size)).sum(0) - 1
    bags = jnp.where(ids == padding_id, count, bags)  # Past the last bag, which drops it.
    rows = call.wide(jnp.take(table, ids, 0, mode="clip"))
    rows = rows if weights is None else rows * weights[:, None]
    sizes = jax.ops.segment_sum(jnp.ones_like(rows[:, :1]), bags, count)
    pooled = (jax.ops.segment_max if mode == 2 else jax.ops.segment_sum)(rows, bags, count)
    return [jnp.where(sizes > 0, pooled / sizes if mode == 1 else pooled, 0), None, None, None]


@op("searchsorted.Tensor")
def searchsorted(
    call: Call,
    edges: Array,
    x: Array,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Array | None,
) -> Array:
    edges = edges if edges.ndim == 1 else edges[..., None, :]
    is_past = edges > x[..., None] if right or side == "right" else edges >= x[..., None]
    return (~is_past).sum(-1)


@op("bucketize.Tensor")
def bucketize(call: Call, x: Array, edges: Array, out_int32: bool, right: bool) -> Array:
    return searchsorted(call, edges, x, out_int32, right, None, None)


@op("repeat_interleave.Tensor")
def repeat_interleave(call: Call, repeats: Array, _: int | None) -> Array:
    places = jnp.arange(repeats.size)
    return jnp.repeat(places, repeats, total_repeat_length=math.prod(call.shape))
