"""Ops that make tensors: constants, ranges and random draws."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .table import Call, Operand, cast, op, widened


@op("empty.memory_format empty_like empty_permuted empty_strided new_empty new_empty_strided")
def empty(call: Call, *_: Any) -> Array:
    return jnp.zeros(call.shape, call.dtype)


@op("full full_like scalar_tensor")
def full(call: Call, *arguments: Any) -> Array:
    return jnp.broadcast_to(cast(arguments[-1], call.dtype), call.shape)


@op("arange.start_step")
def arange(call: Call, start: Operand, _: Operand, step: Operand) -> Array:
    counts = lax.iota(widened(call.dtype), call.shape[0])
    is_plain = not isinstance(start, Array) and (start, step) == (0, 1)
    return counts if is_plain else call.wide(start) + call.wide(step) * counts


@op("prims::iota")
def iota(call: Call, length: int, start: int, step: int) -> Array:
    return arange(call, start, length, step)


def _uniform(call: Call, low: float = 0, high: float = 1) -> Array:
    dtype = np.float64 if call.dtype == np.float64 else np.float32
    return jax.random.uniform(call.new_key(), call.shape, dtype, low, high)


@op("rand rand_like")
def rand(call: Call, _: Any) -> Array:
    return jax.random.uniform(call.new_key(), call.shape, call.dtype)


@op("uniform")
def uniform(call: Call, _: Array, low: float, high: float) -> Array:
    return _uniform(call, low, high)


@op("randn randn_like normal_functional")
def normal(call: Call, _: Any, mean: float = 0, std: float = 1) -> Array:
    return mean + std * jax.random.normal(call.new_key(), call.shape, widened(call.dtype))


@op("exponential")
def exponential(call: Call, _: Array, rate: float) -> Array:
    return -jnp.log1p(-_uniform(call)) / rate


@op("randint randint.low randint_like randint_like.low_dtype")
def randint(call: Call, *arguments: Any) -> Array:
    low, high = [0, *(bound for bound in arguments if isinstance(bound, int))][-2:]
    return jax.random.randint(call.new_key(), call.shape, low, high)


@op("randperm")
def randperm(call: Call, count: int) -> Array:
    return jax.random.permutation(call.new_key(), count)


@op("bernoulli bernoulli.p bernoulli.Tensor")
def bernoulli(call: Call, *arguments: Any) -> Array:
    chance: Operand = arguments[-1]
    return _uniform(call) < chance


@op("native_dropout")
def dropout(call: Call, x: Array, rate: float, train: bool | None) -> tuple[Array, Array]:
    if train is False:
        return x, jnp.ones(x.shape, bool)
    kept = bernoulli(call, 1 - rate)
    return call.wide(x) * kept * (1 / (1 - rate) if rate < 1 else 0), kept
