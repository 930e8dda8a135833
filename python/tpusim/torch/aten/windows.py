"""Pooling, over the last one to three axes."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .table import Call, Ints, backward, op, per_axis


@dataclass(frozen=True)
class _Window:
    """With an entry for every axis of the operand."""

    sizes: Ints
    strides: Ints
    edges: list[tuple[int, int]]
    dilations: Ints

    @staticmethod
    def between(
        shape: Ints, result: Ints, rank: int, sizes: Ints, strides: Ints, pad: Ints, gaps: Ints
    ) -> "_Window":
        """The high edges follow from the result's shape, which accounts for `ceil_mode`."""
        lead = len(shape) - rank
        sizes, strides, gaps = (
            (1,) * lead + per_axis(values, rank) for values in (sizes, strides or sizes, gaps)
        )
        lows = (0,) * lead + per_axis(pad, rank)
        edges = [
            (low, max((m - 1) * stride + (size - 1) * gap + 1 - n - low, 0))
            for n, m, size, stride, gap, low in zip(
                shape, result, sizes, strides, gaps, lows, strict=True
            )
        ]
        return _Window(sizes, strides, edges, gaps)

    def reduce(self, x: Array, start: Any, combine: Callable[..., Any]) -> Array:
        window = self.sizes, self.strides, self.edges, None, self.dilations
        reduced: Array = lax.reduce_window(x, np.array(start, x.dtype), combine, *window)
        return reduced

    def taps(self, x: Array, fill: Any, result: Ints) -> list[Array]:
        """For each place in the window, what every window holds there."""
        padded = jnp.pad(x, self.edges, constant_values=fill)
        reach = (np.array(result) - 1) * self.strides + 1
        places = itertools.product(*map(range, self.sizes))
        starts = (np.multiply(place, self.dilations) for place in places)
        return [lax.slice(padded, tuple(at), tuple(at + reach), self.strides) for at in starts]


def _places(x: Array, rank: int) -> Array:
    """Numbers the elements of each plane, as the indices of a maximum do."""
    plane = x.shape[-rank:]
    return jnp.broadcast_to(jnp.arange(math.prod(plane)).reshape(plane), x.shape)


def _max_pool(
    rank: int, call: Call, x: Array, sizes: Ints, strides: Ints, pad: Ints, gaps: Ints, _: bool
) -> tuple[Array, Array]:
    window = _Window.between(x.shape, call.shape, rank, sizes, strides, pad, gaps)
    lowest = -np.inf if jnp.issubdtype(x.dtype, jnp.floating) else np.iinfo(x.dtype).min
    top = window.reduce(x, lowest, lax.max)
    area, places = math.prod(x.shape[-rank:]), _places(x, rank)
    taps = zip(window.taps(x, lowest, top.shape), window.taps(places, area, top.shape), strict=True)
    matches = (jnp.where((value == top) | (value != value), at, area) for value, at in taps)
    return top, functools.reduce(jnp.minimum, matches)


def _max_pool_backward(rank: int, call: Call, gradient: Array, x: Array, *rest: Any) -> Array:
    planes = math.prod(x.shape[:-rank])
    places = jnp.arange(planes)[:, None], rest[-1].reshape(planes, -1)
    zeros = jnp.zeros((planes, x.size // planes), gradient.dtype)
    return zeros.at[places].add(gradient.reshape(planes, -1)).reshape(x.shape)


def _average_pool(
    rank: int,
    call: Call,
    x: Array,
    sizes: Ints,
    strides: Ints,
    pad: Ints,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Array:
    window = _Window.between(x.shape, call.shape, rank, sizes, strides, pad, [1])
    sums = window.reduce(call.wide(x), 0, lax.add)
    if divisor:
        return sums / divisor
    for axis in range(-rank, 0):
        low = window.edges[axis][0]
        starts = np.arange(call.shape[axis]) * window.strides[axis] - low
        counted = (-low, x.shape[axis] + low) if count_include_pad else (0, x.shape[axis])
        counts = np.clip(starts + window.sizes[axis], *counted) - np.clip(starts, *counted)
        sums /= counts.astype(sums.dtype).reshape(-1, *(1,) * (-axis - 1))
    return sums


def _adaptive_pool(reduce: Callable[..., Array], x: Array, sizes: Ints) -> Array:
    for axis, m in enumerate(sizes, x.ndim - len(sizes)):
        n = x.shape[axis]
        if n % m == 0:
            x = reduce(x.reshape(*x.shape[:axis], m, n // m, *x.shape[axis + 1 :]), axis + 1)
        else:
            parts = (lax.slice_in_dim(x, *span, axis=axis) for span in _spans(n, m))
            x = jnp.stack([reduce(part, axis) for part in parts], axis)
    return x


def _spans(n: int, m: int) -> list[tuple[int, int]]:
    """Output i of m takes the inputs from floor(i n / m) up to ceil((i + 1) n / m)."""
    return [(i * n // m, -(-(i + 1) * n // m)) for i in range(m)]


def _adaptive_average_pool(call: Call, x: Array, sizes: Ints) -> Array:
    return _adaptive_pool(jnp.mean, call.wide(x), sizes)


def _adaptive_max_pool(call: Call, x: Array, sizes: Ints) -> tuple[Array, Array]:
    lead = x.ndim - len(sizes)
    windows, places = x, _places(x, len(sizes))
    for axis, m in enumerate(sizes):  # Short windows repeat their last element.
        spans = np.array(_spans(x.shape[lead + axis], m))
        taps = np.minimum(spans[:, :1] + np.arange(np.diff(spans).max()), spans[:, 1:] - 1)
        windows, places = (jnp.take(own, taps, lead + 2 * axis) for own in (windows, places))
    inner = tuple(range(lead + 1, windows.ndim, 2))
    is_top = (windows == windows.max(inner, keepdims=True)) | (windows != windows)
    return _adaptive_pool(jnp.max, x, sizes), jnp.where(is_top, places, x.size).min(inner)


def _adaptive_backward(rank: int, call: Call, gradient: Array, x: Array) -> Array:
    return backward(_adaptive_average_pool, call, gradient, x, gradient.shape[-rank:])


for _rank in (2, 3):
    _average = functools.partial(_average_pool, _rank)
    op(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    op(f"max_pool{_rank}d_with_indices_backward")(functools.partial(_max_pool_backward, _rank))
    op(f"adaptive_max_pool{_rank}d")(_adaptive_max_pool)
    op(f"adaptive_max_pool{_rank}d_backward")(functools.partial(_max_pool_backward, _rank))
    op(f"avg_pool{_rank}d")(_average)
    op(f"avg_pool{_rank}d_backward")(functools.partial(backward, _average))
    op(f"_adaptive_avg_pool{_rank}d")(_adaptive_average_pool)
    op(f"_adaptive_avg_pool{_rank}d_backward")(functools.partial(_adaptive_backward, _rank))
