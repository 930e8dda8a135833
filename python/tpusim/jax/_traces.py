"""The padded sizes at which a function is traced."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from jax.sharding import AbstractMesh

from .._inputs import Dim
from ._lowering import trace_replica
from ._signature import Signature

Bounds: TypeAlias = dict[Dim, int]


def grow(dim: Dim, size: int) -> int:
    """The next size that the dimension's policy might give."""
    if isinstance(dim.pad_to, Mapping) and isinstance(step := dim.pad_to.get("multiple_of"), int):
        return size + step
    return size + 1 if dim.pad_to in (None, "max") else 2 * size


def moved_apart(bounds: Bounds, move: Callable[[Dim, int], int]) -> Bounds:
    """Moves no two bounds by the same amount or factor, so that an axis shows whose it is."""
    moved: Bounds = {}
    amounts: set[int] = set()
    factors: set[float] = set()
    for dim, bound in bounds.items():
        size = move(dim, bound)
        while (size - bound in amounts or size / bound in factors) and move(dim, size) != size:
            size = move(dim, size)
        moved[dim] = size
        amounts.add(size - bound)
        factors.add(size / bound)
    return moved


class Traces:
    """One replica's function, traced once for each set of bounds."""

    def __init__(
        self, function: Callable[..., Any], signature: Signature, mesh: AbstractMesh
    ) -> None:
        self.mesh = mesh
        self._function = function
        self.signature = signature
        self._traced: dict[tuple[int, ...], Any] = {}

    def at(self, bounds: Bounds) -> Any:
        key = tuple(bounds[dim] for dim in self.signature.dims)
        if key not in self._traced:
            self._traced[key] = trace_replica(self._function, self.signature, bounds, self.mesh)
        return self._traced[key]

    def enlarged(self, bounds: Bounds, dims: list[Dim]) -> tuple[Bounds, dict[Dim, Exception]]:
        """With `dims` up to twice as large, and why the function refuses that for some."""
        sizes = moved_apart({dim: bounds[dim] for dim in dims}, grow)
        return self.accepted(bounds, {d: min(size, 2 * bounds[d]) for d, size in sizes.items()})

    def accepted(self, bounds: Bounds, changes: Bounds) -> tuple[Bounds, dict[Dim, Exception]]:
        """Makes as many of the changes as the function accepts: it may have fixed sizes."""
        if self._refusal(bounds | changes) is None:
            return bounds | changes, {}
        refused = {}
        for dim, size in changes.items():
            if error := self._refusal(bounds | {dim: size}):
                refused[dim] = error
            else:
                bounds = bounds | {dim: size}
        return bounds, refused

    def _refusal(self, bounds: Bounds) -> Exception | None:
        try:
            self.at(bounds)
        except NameError:  # An unbound axis, whatever the sizes.
            raise
        except Exception as error:
            return error
        return None
