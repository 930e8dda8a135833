"""The padded sizes at which a function is traced."""

import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from jax.sharding import AbstractMesh, AxisType

from .._inputs import Dim
from ._call import Trace
from ._memo import Memo
from ._signature import Signature

Bounds: TypeAlias = dict[Dim, int]

# How JAX says that an axis cannot be sharded: for jit, for shard_map and for explicit sharding.
_SHARDS = re.compile(r"divisible by (\d+)|(\d+) does not evenly divide|partitioned (\d+) times")


def grow(dim: Dim, size: int) -> int:
    """The next size that the dimension's policy might give."""
    if isinstance(dim.pad_to, Mapping) and isinstance(step := dim.pad_to.get("multiple_of"), int):
        return size + step
    return size + 1 if dim.pad_to in (None, "max") else 2 * size


class Traces:
    """One replica's function, traced once for each set of bounds."""

    def __init__(
        self, signature: Signature, memo: Memo, replicas: int, axis_name: str | None
    ) -> None:
        self.signature = signature
        self.mesh = AbstractMesh((replicas,), (axis_name or "replicas",), (AxisType.Auto,))
        self._manual_mesh = self.mesh if axis_name else None
        self._memo = memo
        # Replicas get whole arrays, however JAX holds them.
        self._is_sharded = not axis_name and not signature.states_replicas

    def at(self, bounds: Bounds) -> Trace:
        key = self._key(bounds)
        if key not in self._memo.traces:
            specs = self.signature.specs(bounds, sharded=self._is_sharded)
            self._memo.traces[key] = Trace(self.signature.call, specs, self._manual_mesh)
        return self._memo.traces[key]

    def shardable(self, bounds: Bounds, dims: list[Dim]) -> Bounds:
        """With `dims` rounded up, where the function's mesh does not divide them."""
        found = _SHARDS.search(str(self._refusal(bounds) or ""))
        if not found:
            return bounds
        shards = int(next(filter(None, found.groups())))
        # The message names a size and not its dimension, so the first one that helps is taken.
        for dim in sorted(dims, key=lambda dim: dim is not self.signature.rows):
            if shards and bounds[dim] % shards:
                rounded = bounds | {dim: math.ceil(bounds[dim] / shards) * shards}
                rounded = self.shardable(rounded, [other for other in dims if other is not dim])
                if self.takes(rounded):
                    return rounded
        return bounds

    def takes(self, bounds: Bounds) -> bool:
        return self._refusal(bounds) is None

    def accepted(self, bounds: Bounds, changes: Bounds) -> tuple[Bounds, dict[Dim, Exception]]:
        """Makes as many of the changes as the function accepts: it may have fixed sizes."""
        if self.takes(changed := self.shardable(bounds | changes, list(changes))):
            return changed, {}
        refused = {}
        for dim, size in changes.items():
            if error := self._refusal(changed := self.shardable(bounds | {dim: size}, [dim])):
                refused[dim] = error
            else:
                bounds = changed
        return bounds, refused

    def _key(self, bounds: Bounds) -> Any:
        return self._manual_mesh, self.signature.types(bounds, sharded=self._is_sharded)

    def _refusal(self, bounds: Bounds) -> Exception | None:
        key = self._key(bounds)
        if key not in self._memo.refusals:
            try:
                self.at(bounds)
            except NameError:  # An unbound axis, whatever the sizes.
                raise
            except Exception as error:
                error.__cause__ = error.__context__ = None  # Their frames hold the user's data.
                self._memo.refusals[key] = error.with_traceback(None)
        return self._memo.refusals.get(key)
