"""Softmax and normalisation. They stay whole because they are common, and slow to decompose."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .table import Call, Ints, axes_of, op, per_channel


@op("_softmax")
def softmax(call: Call, x: Array, dim: int, _: bool = False) -> Array:
    return jax.nn.softmax(call.wide(x), axes_of(x, dim))


@op("_safe_softmax")
def safe_softmax(call: Call, x: Array, dim: int) -> Array:
    """A row that is all masked gives 0, not NaN."""
    x, axes = call.wide(x), axes_of(x, dim)
    top = x.max(axes, keepdims=True)
    is_empty = top == -jnp.inf
    powers = lax.exp(x - jnp.where(is_empty, 0, top))
    return powers / jnp.where(is_empty, 1, powers.sum(axes, keepdims=True))


@op("_log_softmax")
def log_softmax(call: Call, x: Array, dim: int, _: bool) -> Array:
    x, axes = call.wide(x), axes_of(x, dim)
    shifted = x - x.max(axes, keepdims=True)
    return shifted - lax.log(lax.exp(shifted).sum(axes, keepdims=True))


def _standardize(x: Array, axes: Ints, epsilon: float) -> tuple[Array, Array, Array]:
    """Also gives the mean and 1 / deviation, which the gradient needs."""
    mean = x.mean(axes, keepdims=True)
    centered = x - mean
    scale = lax.rsqrt(lax.square(centered).mean(axes, keepdims=True) + epsilon)
    return centered * scale, mean, scale


def _affine(call: Call, x: Array, weight: Array | None, bias: Array | None) -> Array:
    x = x if weight is None else x * call.wide(weight)
    return x if bias is None else x + call.wide(bias)


@op("native_layer_norm")
def layer_norm(
    call: Call, x: Array, shape: Ints, weight: Array | None, bias: Array | None, epsilon: float
) -> list[Array]:
    y, mean, scale = _standardize(call.wide(x), range(x.ndim - len(shape), x.ndim), epsilon)
    return [_affine(call, y, weight, bias), mean, scale]


@op("native_group_norm")
def group_norm(
    call: Call,
    x: Array,
    weight: Array | None,
    bias: Array | None,
    rows: int,
    channels: int,
    area: int,
    groups: int,
    epsilon: float,
) -> list[Array]:
    grouped = call.wide(x).reshape(rows, groups, channels // groups, *x.shape[2:])
    y, mean, scale = _standardize(grouped, range(2, grouped.ndim), epsilon)
    weight, bias = (None if v is None else per_channel(v, x.ndim) for v in (weight, bias))
    y = _affine(call, y.reshape(x.shape), weight, bias)
    return [y, mean.reshape(rows, groups), scale.reshape(rows, groups)]
