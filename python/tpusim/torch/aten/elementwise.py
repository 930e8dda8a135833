"""Ops on each element, with PyTorch's promotion of types."""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import Array, lax

from .._tensors import numpy_type, torch_type
from .table import Call, Operand, cast, op, widened

# These compute in the result's type.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "acos": lax.acos,
    "acosh": lax.acosh,
    "asin": lax.asin,
    "asinh": lax.asinh,
    "atan": lax.atan,
    "atan2": jnp.arctan2,
    "atanh": lax.atanh,
    "bitwise_and.Scalar bitwise_and.Tensor": jnp.bitwise_and,
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar": jnp.left_shift,
    "__lshift__.Scalar __lshift__.Tensor": jnp.left_shift,
    "bitwise_not": jnp.bitwise_not,
    "bitwise_or.Scalar bitwise_or.Tensor": jnp.bitwise_or,
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar": jnp.right_shift,
    "__rshift__.Scalar __rshift__.Tensor": jnp.right_shift,
    "bitwise_xor.Scalar bitwise_xor.Tensor": jnp.bitwise_xor,
    "ceil": jnp.ceil,
    "_conj": jnp.conj,
    "copysign.Scalar copysign.Tensor": jnp.copysign,
    "cos": lax.cos,
    "cosh": lax.cosh,
    "digamma": lax.digamma,
    "div.Scalar div.Tensor": jnp.divide,
    "erf": lax.erf,
    "erfc": lax.erfc,
    "erfinv": lax.erf_inv,
    "exp": lax.exp,
    "exp2": jnp.exp2,
    "expm1": lax.expm1,
    "floor": jnp.floor,
    "floor_divide": jnp.floor_divide,
    "fmax": jnp.fmax,
    "fmin": jnp.fmin,
    "fmod.Scalar fmod.Tensor": jnp.fmod,
    "hypot": jnp.hypot,
    "lgamma": lax.lgamma,
    "log": lax.log,
    "log10": jnp.log10,
    "log1p": lax.log1p,
    "log2": jnp.log2,
    "maximum": jnp.maximum,
    "minimum": jnp.minimum,
    "mul.Scalar mul.Tensor": jnp.multiply,
    "neg": lax.neg,
    "pow.Scalar pow.Tensor_Tensor": jnp.power,
    "reciprocal": jnp.reciprocal,
    "relu": lambda x: jnp.maximum(x, 0),
    "remainder.Scalar remainder.Tensor": jnp.remainder,
    "round": jnp.round,
    "rsqrt": lax.rsqrt,
    "sigmoid": lax.logistic,
    "sign": lambda x: (x > 0).astype(int) - (x < 0),  # That of NaN is 0.
    "silu": lambda x: x * lax.logistic(x),
    "sin": lax.sin,
    "sinh": lax.sinh,
    "sqrt": lax.sqrt,
    "tan": lax.tan,
    "tanh": lax.tanh,
    "trunc": jnp.trunc,
}

# These give another kind of type than they take, and compute in the operands' common type.
_MEASURES: dict[str, Callable[..., Any]] = {
    "abs": jnp.abs,
    "angle": jnp.angle,
    "complex": lambda *parts: lax.complex(*jnp.broadcast_arrays(*parts)),
    "eq.Scalar eq.Tensor": operator.eq,
    "ge.Scalar ge.Tensor": operator.ge,
    "gt.Scalar gt.Tensor": operator.gt,
    "isinf": jnp.isinf,
    "isnan": jnp.isnan,
    "le.Scalar le.Tensor": operator.le,
    "logical_and": jnp.logical_and,
    "logical_not": jnp.logical_not,
    "logical_or": jnp.logical_or,
    "logical_xor": jnp.logical_xor,
    "lt.Scalar lt.Tensor": operator.lt,
    "ne.Scalar ne.Tensor": operator.ne,
    "polar": lambda r, angle: lax.complex(r * lax.cos(angle), r * lax.sin(angle)),
    "signbit": jnp.signbit,
}


def _promoted(*operands: Operand) -> list[Array]:
    """A tensor outranks one of rank 0, and that a number, unless theirs is a higher kind."""
    first, *others = (
        torch.empty((0,) * x.ndim, dtype=torch_type(x.dtype)) if isinstance(x, Array) else x
        for x in operands
    )
    dtype = numpy_type(torch.result_type(first, others[0] if others else first))
    return [cast(cast(x, dtype), widened(dtype)) for x in operands]


for _names, _function in _ARITHMETIC.items():
    op(_names)(lambda call, *operands, f=_function: f(*map(call.wide, operands)))
for _names, _function in _MEASURES.items():
    op(_names)(lambda call, *operands, f=_function: f(*_promoted(*operands)))


def scaled(call: Call, x: Operand, factor: Operand) -> Array:
    is_one = not isinstance(factor, Array) and factor == 1
    return call.wide(x) if is_one else call.wide(x) * call.wide(factor)


@op("add.Scalar add.Tensor")
def add(call: Call, x: Operand, y: Operand, alpha: Operand) -> Array:
    return call.wide(x) + scaled(call, y, alpha)


@op("sub.Scalar sub.Tensor")
def sub(call: Call, x: Operand, y: Operand, alpha: Operand) -> Array:
    return call.wide(x) - scaled(call, y, alpha)


@op("div.Scalar_mode div.Tensor_mode")
def div(call: Call, x: Operand, y: Operand, rounding_mode: str | None) -> Array:
    x, y = jnp.broadcast_arrays(call.wide(x), call.wide(y))
    if rounding_mode == "floor":
        return x // y
    return jnp.trunc(lax.div(x, y)) if rounding_mode == "trunc" else x / y


@op("pow.Tensor_Scalar")
def power(call: Call, x: Array, exponent: Operand) -> Array:
    if isinstance(exponent, int | float) and exponent in (-2, -1, 1, 2, 3, 4):
        return lax.integer_pow(call.wide(x), int(exponent))
    return jnp.power(call.wide(x), call.wide(exponent))


@op("round.decimals")
def round_decimals(call: Call, x: Array, decimals: int) -> Array:
    return jnp.round(call.wide(x), decimals)


@op("clamp clamp.Tensor hardtanh")
def clamp(call: Call, x: Array, low: Operand | None, high: Operand | None) -> Array:
    x = call.wide(x) if low is None else jnp.maximum(call.wide(x), call.wide(low))
    return x if high is None else jnp.minimum(x, call.wide(high))


@op("where.self")
def where(call: Call, condition: Array, x: Operand, y: Operand) -> Array:
    parts = condition.astype(bool), cast(x, call.dtype), cast(y, call.dtype)
    return lax.select(*(jnp.broadcast_to(part, call.shape) for part in parts))


@op("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(call: Call, x: Array, mask: Array, value: Operand) -> Array:
    return where(call, mask, value, x)


@op("gelu")
def gelu(call: Call, x: Array, approximate: str) -> Array:
    x = call.wide(x)
    if approximate == "tanh":
        return jax.nn.gelu(x, approximate=True)
    return 0.5 * x * (1 + lax.erf(x * math.sqrt(0.5)))
