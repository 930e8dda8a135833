"""Finds the results that pool the ragged data of all replicas.

A sum by position, `psum(x)`, has the padded size of `x`. But it holds every replica's positions, so
it must not be cut to this replica's real size.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any

from jax.extend.core import Literal

_POOLING = ("psum", "pmax", "pmin", "all_gather")
_CALLS = ("jit", "shard_map", "remat2", "custom_jvp_call", "custom_vjp_call")


class Scope(IntEnum):
    """Whose data a value holds. A result has the greatest scope among its operands."""

    SHARED = 0
    POOLED = 1
    OWN = 2


def scopes(jaxpr: Any, arguments: Sequence[Scope], ragged_sizes: Collection[int]) -> list[Scope]:
    """The scope of each result."""
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    known = dict(zip(jaxpr.invars, arguments, strict=True))

    def read(values: Sequence[Any]) -> list[Scope]:
        return [
            Scope.SHARED if isinstance(value, Literal) else known.get(value, Scope.SHARED)
            for value in values
        ]

    def pooled(result: Any) -> Scope:
        is_ragged = any(size in ragged_sizes for size in result.aval.shape)
        return Scope.POOLED if is_ragged else Scope.SHARED

    for equation in jaxpr.eqns:
        name, params, operands = equation.primitive.name, equation.params, read(equation.invars)
        if name in _CALLS:
            results = scopes(params.get("jaxpr") or params["call_jaxpr"], operands, ragged_sizes)
        elif name in _POOLING:
            results = [pooled(result) for result in equation.outvars]
        else:
            scope = Scope.OWN if name == "axis_index" else max(operands, default=Scope.SHARED)
            results = [scope] * len(equation.outvars)
        known.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)
