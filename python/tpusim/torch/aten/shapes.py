"""Ops that move elements by their places alone."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .table import Call, Ints, Operand, at_least_1d, axes_of, backward, cast, op


@op("alias clone detach lift_fresh_copy _to_copy prims::convert_element_type _local_scalar_dense")
@op("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze")
def reshape(call: Call, x: Array, *_: Any) -> Array:
    return x.reshape(call.shape)


@op("view.dtype")
def bitcast(call: Call, x: Array) -> Array:
    return x.view(call.dtype)


@op("view_as_real")
def view_as_real(call: Call, x: Array) -> Array:
    return jnp.stack([x.real, x.imag], axis=-1)


@op("view_as_complex")
def view_as_complex(call: Call, x: Array) -> Array:
    return lax.complex(x[..., 0], x[..., 1])


@op("expand")
def expand(call: Call, x: Array, *_: Any) -> Array:
    return jnp.broadcast_to(x, call.shape)


@op("copy fill.Scalar fill.Tensor")
def copy(call: Call, _: Array, source: Operand) -> Array:
    return jnp.broadcast_to(cast(source, call.dtype), call.shape)


@op("permute")
def permute(call: Call, x: Array, dims: Ints) -> Array:
    return x.transpose(axes_of(x, dims))


@op("t transpose.int")
def transpose(call: Call, x: Array, first: int = 0, second: int = -1) -> Array:
    return x.swapaxes(first, second) if x.ndim else x


@op("flip")
def flip(call: Call, x: Array, dims: Ints) -> Array:
    return lax.rev(x, axes_of(x, dims)) if dims else x


@op("roll")
def roll(call: Call, x: Array, shifts: Ints, dims: Ints) -> Array:
    if not dims:
        return jnp.roll(x, shifts[0])
    for shift, dim in zip(shifts, dims, strict=True):
        x = jnp.roll(x, shift, dim)
    return x


@op("repeat")
def repeat(call: Call, x: Array, repeats: Ints) -> Array:
    return jnp.tile(x, repeats)


@op("cat")
def cat(call: Call, parts: Sequence[Array], dim: int) -> Array:
    kept = [cast(part, call.dtype) for part in parts if part.size]  # Empty ones have any rank.
    return jnp.concatenate(kept, dim) if kept else jnp.zeros(call.shape, call.dtype)


@op("split_with_sizes")
def split(call: Call, x: Array, sizes: Ints, dim: int) -> list[Array]:
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [lax.slice_in_dim(x, start, end, axis=dim % x.ndim) for start, end in edges]


@op("select.int")
def select(call: Call, x: Array, dim: int, index: int | Array) -> Array:
    take = lax.index_in_dim if isinstance(index, int) else lax.dynamic_index_in_dim
    return take(x, index, dim % x.ndim, keepdims=False)  # type: ignore[arg-type]


@op("slice.Tensor")
def slice_(call: Call, x: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    start, end, step = slice(start, end, step).indices(x.shape[dim])
    return lax.slice_in_dim(x, start, max(start, end), step, dim % x.ndim)


@op("slice_scatter")
def slice_scatter(
    call: Call, x: Array, part: Array, dim: int, start: int | None, end: int | None, step: int
) -> Array:
    dim, part = dim % x.ndim, cast(part, call.dtype)
    start, end, step = slice(start, end, step).indices(x.shape[dim])
    if step != 1:
        return x.at[(slice(None),) * dim + (slice(start, end, step),)].set(part)
    before = lax.slice_in_dim(x, 0, start, axis=dim)
    after = lax.slice_in_dim(x, start + part.shape[dim], None, axis=dim)
    return cat(call, [before, part, after], dim)


@op("select_scatter")
def select_scatter(call: Call, x: Array, part: Array, dim: int, index: int) -> Array:
    return slice_scatter(call, x, jnp.expand_dims(part, dim), dim, index, index + 1 or None, 1)


@op("diagonal")
def diagonal(call: Call, x: Array, offset: int, first: int, second: int) -> Array:
    return x.diagonal(offset, first, second)


@op("diagonal_scatter")
def diagonal_scatter(
    call: Call, x: Array, part: Array, offset: int, first: int, second: int
) -> Array:
    places = jnp.arange(part.shape[-1])
    x = jnp.moveaxis(x, (first, second), (-2, -1))
    x = x.at[..., places + max(-offset, 0), places + max(offset, 0)].set(cast(part, call.dtype))
    return jnp.moveaxis(x, (-2, -1), (first, second))


@op("unfold")
def unfold(call: Call, x: Array, dim: int, size: int, step: int) -> Array:
    x = at_least_1d(x)
    dim %= x.ndim
    starts = jnp.arange(0, x.shape[dim] - size + 1, step)
    frames = jnp.take(x, starts[:, None] + jnp.arange(size), axis=dim, mode="clip")
    moved: Array = jnp.moveaxis(frames, dim + 1, -1)
    return moved.reshape(call.shape)


def _in_memory(
    call: Call, x: Array, size: Ints, strides: Ints, offset: int | None
) -> tuple[list[int], Array]:
    """The order of `x`'s axes in PyTorch's memory, and the places there of a view's elements."""
    held, start = call.operand_layout()
    order = sorted(range(x.ndim), key=lambda axis: -held[axis])
    sizes = [x.shape[axis] for axis in order]
    is_dense = all(
        held[d] == math.prod(sizes[i + 1 :]) for i, d in enumerate(order) if sizes[i] > 1
    )
    first = 0 if offset is None else offset - start
    last = first + sum((n - 1) * stride for n, stride in zip(size, strides, strict=True))
    if not is_dense or first < 0 or last >= x.size:
        raise NotImplementedError("it may reach memory outside its operand; call .contiguous()")
    steps = (lax.broadcasted_iota(int, size, axis) * step for axis, step in enumerate(strides))
    return order, sum(steps, jnp.full(size, first))


@op("as_strided")
def as_strided(call: Call, x: Array, *view: Any) -> Array:
    order, places = _in_memory(call, x, *view)
    return jnp.take(x.transpose(order), places, mode="clip")


@op("as_strided_scatter")
def as_strided_scatter(call: Call, x: Array, part: Array, *view: Any) -> Array:
    order, places = _in_memory(call, x, *view)
    held = x.transpose(order)
    return held.ravel().at[places].set(part).reshape(held.shape).transpose(np.argsort(order))


def _widths(x: Array, pad: Ints) -> list[tuple[int, int]]:
    """PyTorch lists the last axis first."""
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


@op("constant_pad_nd")
def constant_pad(call: Call, x: Array, pad: Ints, value: Operand) -> Array:
    return lax.pad(x, cast(value, x.dtype), [(low, high, 0) for low, high in _widths(x, pad)])


def _pad_from_edges(call: Call, x: Array, pad: Ints, mode: str) -> Array:
    grown = jnp.pad(x, np.maximum(_widths(x, pad), 0), mode)
    return constant_pad(call, grown, [min(width, 0) for width in pad], 0)


@op("reflection_pad1d reflection_pad2d reflection_pad3d")
def reflection_pad(call: Call, x: Array, pad: Ints) -> Array:
    return _pad_from_edges(call, x, pad, "reflect")


@op("replication_pad1d replication_pad2d replication_pad3d")
def replication_pad(call: Call, x: Array, pad: Ints) -> Array:
    return _pad_from_edges(call, x, pad, "edge")


@op("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def replication_pad_backward(call: Call, gradient: Array, x: Array, pad: Ints) -> Array:
    return backward(replication_pad, call, gradient, x, pad)


@op("resize")
def resize(call: Call, x: Array, size: Ints) -> Array:
    return constant_pad(call, x.ravel(), [0, math.prod(size) - x.size], 0).reshape(size)
