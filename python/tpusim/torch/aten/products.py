"""Matrix products, convolutions, distances and factorisations."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from .elementwise import scaled
from .table import Call, Ints, Operand, op, per_axis, per_channel, widened


@op("bmm dot mm mv")
def matmul(call: Call, x: Array, y: Array) -> Array:
    return jnp.matmul(x, y)


@op("addmm baddbmm")
def addmm(call: Call, bias: Array, x: Array, y: Array, beta: Operand, alpha: Operand) -> Array:
    product = scaled(call, jnp.matmul(x, y, preferred_element_type=widened(call.dtype)), alpha)
    return product if beta == 0 else product + scaled(call, bias, beta)  # Which may hold NaN.


@op("_trilinear")
def trilinear(call: Call, *arguments: Any) -> Array:
    """The product of three tensors, each with some axes added, summed over others."""
    axes = range(arguments[0].ndim + len(arguments[3]))
    added, summed = arguments[3:6], arguments[6]
    kept = [[axis for axis in axes if axis not in own] for own in (*added, summed)]
    x, y, z = arguments[:3]
    return jnp.einsum(x, kept[0], y, kept[1], z, kept[2], kept[3])


def _group_sizes(ends: Array) -> Array:
    return jnp.diff(ends, prepend=jnp.zeros(1, ends.dtype))


def _sum_by_group(x: Array, y: Array, ends: Array) -> Array:
    """[m, rows] and [rows, n] give [groups, m, n]."""
    numbers = lax.RaggedDotDimensionNumbers((((1,), (0,)), ((), ())), (1,), ())
    return lax.ragged_dot_general(x, y, _group_sizes(ends), numbers)


@op("_grouped_mm transformers::grouped_mm_fallback")
def grouped_matmul(call: Call, x: Array, y: Array, ends: Array | None, *_: Any) -> Array:
    """The experts of a mixture: rows up to each of `ends` meet the next matrix."""
    if ends is None or x.ndim != 2:
        raise NotImplementedError("only the rows of its first operand can be in groups")
    return lax.ragged_dot(x, y, _group_sizes(ends)) if y.ndim == 3 else _sum_by_group(x, y, ends)


@op("transformers::grouped_mm_fallback_backward")
def grouped_matmul_backward(
    call: Call, x: Array, y: Array, ends: Array, gradient: Array
) -> tuple[Array, Array]:
    return grouped_matmul(call, gradient, y.mT, ends), _sum_by_group(x.T, gradient, ends)


def _convolve(
    x: Array,
    kernel: Array,
    strides: Ints,
    padding: Ints,
    dilations: Ints,
    transposed: bool,
    extra: Ints,
    groups: int,
) -> Array:
    rank = x.ndim - 2
    strides, padding, dilations, extra = (
        per_axis(values, rank) for values in (strides, padding, dilations, extra)
    )
    if not transposed:
        edges = [(width, width) for width in padding]
        return lax.conv_general_dilated(x, kernel, strides, edges, None, dilations, None, groups)
    # The gradient of a convolution: a flipped kernel, [in, out / groups], over a dilated input.
    window = kernel.shape[2:]
    kernel = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)
    kernel = jnp.flip(kernel.reshape(-1, *kernel.shape[2:]), range(2, x.ndim))
    edges = [
        (dilation * (size - 1) - width, dilation * (size - 1) - width + more)
        for size, dilation, width, more in zip(window, dilations, padding, extra, strict=True)
    ]
    return lax.conv_general_dilated(x, kernel, (1,) * rank, edges, strides, dilations, None, groups)


@op("convolution")
def convolution(call: Call, x: Array, kernel: Array, bias: Array | None, *window: Any) -> Array:
    result = _convolve(x, kernel, *window)
    return result if bias is None else result + per_channel(bias, x.ndim)


@op("convolution_backward")
def convolution_backward(
    call: Call, gradient: Array, x: Array, kernel: Array, _: Ints | None, *rest: Any
) -> list[Array]:
    pull_back = jax.vjp(lambda x, kernel: _convolve(x, kernel, *rest[:-1]), x, kernel)[1]
    return [*pull_back(gradient), gradient.sum((0, *range(2, x.ndim)))]


@op("_cdist_forward")
def cdist(call: Call, x: Array, y: Array, order: float, _: int | None) -> Array:
    gaps = x[..., :, None, :] - y[..., None, :, :]
    distances: Array = jnp.linalg.vector_norm(gaps, axis=-1, ord=order)
    return distances


@op("_pdist_forward")
def pdist(call: Call, x: Array, order: float) -> Array:
    return cdist(call, x, x, order, None)[jnp.triu_indices(len(x), 1)]


@op("linalg_solve_triangular")
def solve_triangular(call: Call, a: Array, b: Array, upper: bool, left: bool, unit: bool) -> Array:
    a, b = (jnp.broadcast_to(x, call.shape[:-2] + x.shape[-2:]) for x in (a, b))
    return lax.linalg.triangular_solve(a, b, left_side=left, lower=not upper, unit_diagonal=unit)
