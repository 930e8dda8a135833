"""The table of rules, and what the rules share.

A rule takes a Call and then the op's arguments as its schema has them, with the defaults filled in.
PyTorch has already worked out the result's shape and type. So a rule reads them from the Call in
place of `size`, `keepdim` and `dtype`, and its results are converted to their types afterwards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Scalar: TypeAlias = bool | int | float | complex
Operand: TypeAlias = Array | Scalar
Ints: TypeAlias = Sequence[int]
DType: TypeAlias = np.dtype[Any]
Rule: TypeAlias = Callable[..., Any]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}
"""By the name that PyTorch's dispatcher has for the overload, as "aten::add.Tensor"."""


@dataclass(frozen=True)
class Call:
    """One use of an op. The shape and the type are those of its first result."""

    shape: tuple[int, ...]
    dtype: DType
    new_key: Callable[[], Array]
    operand_layout: Callable[[], tuple[Ints, int]]
    """The strides and the offset that the first operand has in PyTorch's memory."""

    def wide(self, operand: Operand) -> Array:
        """In the type that the op computes in."""
        return cast(operand, widened(self.dtype))


def op(names: str) -> Callable[[_Rule], _Rule]:
    """Enters a rule under each of the names, which are in `aten::` unless they say otherwise."""

    def enter(rule: _Rule) -> _Rule:
        RULES.update({name if "::" in name else f"aten::{name}": rule for name in names.split()})
        return rule

    return enter


def backward(forward: Rule, call: Call, gradient: Array, x: Array, *rest: Any) -> Array:
    """The gradient of a rule that takes `x` and then `rest`."""
    own = replace(call, shape=gradient.shape)
    pull_back = jax.vjp(lambda x: forward(own, x, *rest), call.wide(x))[1]
    result: Array = pull_back(call.wide(gradient))[0]
    return result


def widened(dtype: DType) -> DType:
    """PyTorch computes on narrow floats in f32, and rounds once for each op."""
    is_narrow = dtype.itemsize < 4 and jnp.issubdtype(dtype, jnp.floating)
    return np.dtype("float32") if is_narrow else dtype


def cast(operand: Operand, dtype: DType) -> Array:
    if isinstance(operand, Array):
        if jnp.iscomplexobj(operand) and dtype.kind not in "bc":
            operand = operand.real
        return operand if operand.dtype == dtype else jax.lax.convert_element_type(operand, dtype)
    with np.errstate(over="ignore"):
        return jax.lax.full((), np.asarray(operand).astype(dtype), dtype)


def at_least_1d(x: Array) -> Array:
    """PyTorch lets a scalar have the dimension 0 or -1."""
    return x if x.ndim else x.reshape(1)


def axes_of(x: Array, dims: int | Ints | None) -> tuple[int, ...]:
    """No dimensions stand for all of them."""
    listed = [dims] if isinstance(dims, int) else dims
    return tuple(dim % x.ndim for dim in listed) if listed and x.ndim else tuple(range(x.ndim))


def per_axis(values: Ints, count: int) -> tuple[int, ...]:
    """One value stands for all spatial axes."""
    return tuple(values) * (count // len(values))


def per_channel(vector: Array, rank: int) -> Array:
    """Lines a vector up with axis 1."""
    return vector.reshape(-1, *(1,) * (rank - 2))
