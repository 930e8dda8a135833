"""Decides how each result is cut to a replica's real size.

A sum by position, `psum(x)`, has the padded size of `x`. But it holds every replica's positions, so
it must not be cut to this replica's real size.
"""

from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from typing import Any

import jax
from jax.extend.core import Literal

from .._inputs import Dim, Shapes
from .._native import Error
from ._signature import is_per_row
from ._traces import Bounds, Traces, grow, moved_apart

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


def outputs(
    traces: Traces, base: Bounds, names: list[str], modes: list[str | None], shapes: Shapes
) -> list[dict[str, Any]]:
    """The scenario's `outputs`. `names` and `modes` (of collecting) have one entry a result."""
    if unknown := sorted(shapes.keys() - set(names)):
        raise Error(f"shapes: no result is called {unknown[0]!r}; see {names[:8]}")
    return [
        _output(traces.signature.dim_names, name, shapes.get(name, dims) or (), mode)
        for name, mode, dims in zip(names, modes, _ragged_axes(traces, base, modes), strict=True)
    ]


def _probe(traces: Traces, bounds: Bounds) -> Bounds:
    """Other bounds, at which the axes of the results show the dimension that they follow."""
    larger, refused = traces.accepted(bounds, moved_apart(bounds, grow))
    smaller = moved_apart({dim: bounds[dim] for dim in refused}, lambda _, n: max(n // 2, 1))
    return traces.accepted(larger, smaller)[0]


def _ragged_axes(
    traces: Traces, base: Bounds, modes: list[str | None]
) -> Iterator[list[Dim | None]]:
    """An axis of a result has a dimension if it follows that one's bound in two traces."""
    probe = _probe(traces, base)
    varied = {(base[dim], probe[dim]): dim for dim in base if base[dim] != probe[dim]}
    rows = traces.signature.rows
    fixed_rows = base.get(rows) if base.get(rows) == probe.get(rows) else None
    gathers = "all_gather" in str(traces.at(base).jaxpr)
    results = [jax.tree.leaves(traces.at(bounds).out_info) for bounds in (base, probe)]
    leaves = traces.signature.leaves
    arguments = [Scope.SHARED if "value" in leaf.source else Scope.OWN for leaf in leaves]
    all_scopes = scopes(traces.at(probe).jaxpr, arguments, set(probe.values()))
    for mode, scope, first, second in zip(modes, all_scopes, *results, strict=True):
        dims = [varied.get(sizes) for sizes in zip(first.shape, second.shape, strict=False)]
        if dims and dims[0] is None and mode == "concat" and first.shape[0] == fixed_rows:
            dims[0] = rows
        is_gathered = gathers and first.shape[:1] == (traces.mesh.size,) and not dims[0]
        if not dims or is_gathered or scope is Scope.POOLED:
            yield []  # Other replicas' rows have their own sizes.
        elif dims[0] is rows or is_per_row(dims[0]):
            yield dims
        else:
            yield [None if is_per_row(dim) else dim for dim in dims]


def _output(
    dim_names: dict[Dim, str], name: str, dims: Sequence[Dim | None], mode: str | None
) -> dict[str, Any]:
    if any(dim is not None and dim not in dim_names for dim in dims):
        raise Error(f"shapes: each axis of {name!r} takes None or an argument's Dim")
    output: dict[str, Any] = {"name": name}
    if any(dims):
        output["shape"] = [dim_names[dim] if dim else None for dim in dims]
    return output | ({"collect": mode} if mode else {})
