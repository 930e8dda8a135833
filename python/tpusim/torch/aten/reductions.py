"""Ops along axes: reductions, scans, sorts and Fourier transforms."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from .table import Call, Ints, at_least_1d, axes_of, cast, op, widened

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "amax max": jnp.max,
    "amin min": jnp.min,
    "mean mean.dim": jnp.mean,
    "prod prod.dim_int": jnp.prod,
    "sum sum.dim_IntList": jnp.sum,
}
_SCANS: dict[str, Callable[..., Any]] = {
    "cumprod": lax.cumprod,
    "cumsum": lax.cumsum,
    "logcumsumexp": lax.cumlogsumexp,
}


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Array]:
    def rule(call: Call, x: Array, dims: Ints | None = None, keepdim: bool = False) -> Array:
        result: Array = reduce(call.wide(cast(x, call.dtype)), axes_of(x, dims))
        return result.reshape(call.shape)

    return rule


def _scan(scan: Callable[..., Any]) -> Callable[..., Array]:
    return lambda call, x, dim: scan(call.wide(x), dim % x.ndim) if x.ndim else x


for _names, _function in _REDUCTIONS.items():
    op(_names)(_reduction(_function))
for _names, _function in _SCANS.items():
    op(_names)(_scan(_function))


@op("any any.dim any.dims")
def any_(call: Call, x: Array, dims: Ints | None = None, keepdim: bool = False) -> Array:
    return jnp.any(x, () if dims == [] else axes_of(x, dims)).reshape(call.shape)


@op("var.correction")
def var(call: Call, x: Array, dims: Ints | None, correction: float | None, keepdim: bool) -> Array:
    return var_mean(call, x, dims, correction, keepdim)[0]


@op("var_mean.correction")
def var_mean(
    call: Call, x: Array, dims: Ints | None, correction: float | None, keepdim: bool
) -> tuple[Array, Array]:
    x, axes = cast(x, widened(x.dtype)), axes_of(x, dims)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    mean = x.mean(axes, keepdims=True)
    squares = jnp.square(jnp.abs(x - mean)).sum(axes)
    return (squares / max(freedom, 0)).reshape(call.shape), mean.reshape(call.shape)


@op("linalg_vector_norm")
def vector_norm(call: Call, x: Array, order: float, dims: Ints | None, keepdim: bool) -> Array:
    norm: Array = jnp.linalg.vector_norm(call.wide(jnp.abs(x)), axis=axes_of(x, dims), ord=order)
    return norm.reshape(call.shape)


@op("argmax")
def argmax(call: Call, x: Array, dim: int | None, keepdim: bool) -> Array:
    return jnp.argmax(at_least_1d(x), dim).reshape(call.shape)


@op("argmin")
def argmin(call: Call, x: Array, dim: int | None, keepdim: bool) -> Array:
    return jnp.argmin(at_least_1d(x), dim).reshape(call.shape)


@op("max.dim")
def max_dim(call: Call, x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return x.max(axes_of(x, dim)).reshape(call.shape), argmax(call, x, dim, keepdim)


@op("min.dim")
def min_dim(call: Call, x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return x.min(axes_of(x, dim)).reshape(call.shape), argmin(call, x, dim, keepdim)


def _running(scan: Callable[..., Any], x: Array, dim: int) -> tuple[Array, Array]:
    """The best so far, and the last place that had it."""
    line = at_least_1d(x)
    dim %= line.ndim
    best = scan(line, dim)
    places = lax.broadcasted_iota(int, line.shape, dim)
    last = lax.cummax(jnp.where((line == best) | (line != line), places, 0), dim)
    return best.reshape(x.shape), last.reshape(x.shape)


@op("cummax")
def cummax(call: Call, x: Array, dim: int) -> tuple[Array, Array]:
    return _running(lax.cummax, x, dim)


@op("cummin")
def cummin(call: Call, x: Array, dim: int) -> tuple[Array, Array]:
    return _running(lax.cummin, x, dim)


@op("sort")
def sort(call: Call, x: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    line = at_least_1d(x)
    order = jnp.argsort(line, dim, descending=descending, stable=True)
    values = jnp.take_along_axis(line, order, dim, mode="clip")
    return values.reshape(x.shape), order.reshape(x.shape)


@op("sort.stable")
def stable_sort(call: Call, x: Array, _: Any, dim: int, descending: bool) -> tuple[Array, Array]:
    return sort(call, x, dim, descending)


@op("kthvalue")
def kthvalue(call: Call, x: Array, k: int | Array, dim: int, keepdim: bool) -> list[Array]:
    ranked = sort(call, at_least_1d(x), dim, descending=False)
    places = jnp.full_like(lax.slice_in_dim(ranked[1], 0, 1, axis=dim), k - 1)
    return [jnp.take_along_axis(own, places, dim, "clip").reshape(call.shape) for own in ranked]


@op("median.dim")
def median_dim(call: Call, x: Array, dim: int, keepdim: bool) -> list[Array]:
    """The lower of two in the middle, or else a NaN, which sorts last."""
    size = at_least_1d(x).shape[dim]
    has_nan = jnp.isnan(at_least_1d(x)).any(dim, keepdims=True)
    return kthvalue(call, x, jnp.where(has_nan, size, (size + 1) // 2), dim, keepdim)


@op("median")
def median(call: Call, x: Array) -> Array:
    return median_dim(call, x.ravel(), 0, keepdim=False)[0]


@op("topk")
def topk(call: Call, x: Array, k: int, dim: int, largest: bool, _: bool) -> list[Array]:
    def ranked(values: Array) -> Array:
        return values if largest else -values if jnp.issubdtype(x.dtype, jnp.floating) else ~values

    values, places = lax.top_k(ranked(jnp.moveaxis(at_least_1d(x), dim, -1)), k)
    return [jnp.moveaxis(part, -1, dim).reshape(call.shape) for part in (ranked(values), places)]


@op("histc")
def histogram(call: Call, x: Array, bins: int, low: float, high: float) -> Array:
    x = x.ravel()
    start, end = (x.min(), x.max()) if low == high else (cast(low, x.dtype), cast(high, x.dtype))
    start, end = start - (start == end), end + (start == end)
    places = jnp.minimum(((x - start) * bins / (end - start)).astype(int), bins - 1)
    return jnp.zeros(bins, int).at[places].add((start <= x) & (x <= end), mode="clip")


def _norm(normalization: int, inverse: bool) -> str:
    """PyTorch divides by 1, the root of the size or the size, whatever the direction."""
    return ("backward", "ortho", "forward")[2 - normalization if inverse else normalization]


@op("_fft_c2c")
def fft(call: Call, x: Array, dims: Ints, normalization: int, forward: bool) -> Array:
    transform = jnp.fft.fftn if forward else jnp.fft.ifftn
    return transform(x, axes=dims, norm=_norm(normalization, not forward))


@op("_fft_r2c")
def real_fft(call: Call, x: Array, dims: Ints, normalization: int, onesided: bool) -> Array:
    transform = jnp.fft.rfftn if onesided else jnp.fft.fftn
    return transform(x, axes=dims, norm=_norm(normalization, False))


@op("_fft_c2r")
def inverse_real_fft(call: Call, x: Array, dims: Ints, normalization: int, _: int) -> Array:
    return jnp.fft.irfftn(x, [call.shape[dim] for dim in dims], dims, _norm(normalization, True))
