"""The further sizes at which `check` lowers a function.

A batch of 8 full rows of up to 12 words, the shortest of which has 3, is also lowered at 13 words,
which a stride notices; at 24, which a long mean in bf16 needs; and at 3, where that row has no
padding. It keeps its 8 rows.
"""

import math
from collections.abc import Collection, Mapping, Sequence

from .. import _native
from .._inputs import Dim, Mask, SizeOf
from .._job import Job
from ._traces import Bounds, Traces, grow

_A_GOOD_DEAL = 1.25  # Enough to show in any type, and to let rows move between replicas.
_SMALL_ARGUMENTS = 1 << 16  # Elements. Such a function is soon lowered at further sizes.
_MAX_UNPADDED = 8


class OtherBounds:
    def __init__(
        self,
        job: Job,
        traces: Traces,
        scenario: _native.Scenario,
        needed: Sequence[Bounds],
        fitting: Bounds,
    ) -> None:
        """The padder has `needed` for the steps of `scenario`. The function takes `fitting`."""
        self._job = job
        self._traces = traces
        self._signature = signature = traces.signature
        settings = job.native_settings()
        by_name = {signature.dim_names[dim]: dim for dim in signature.dims}
        self.examples = [
            {by_name[name]: size for name, size in sizes.items()}
            for sizes in _native.unpadded_sizes(scenario, settings)
        ]
        """The sizes at which each example has no padding, the most telling first."""
        self._positions = [dim for dim in signature.dims if dim is not signature.rows]
        self._longest = {dim: needed[0][dim] for dim in self._positions or signature.dims}
        self._growing = [*self._positions]
        if signature.rows in signature.dims:
            name = signature.dim_names[signature.rows]
            real = {sizes[name] for sizes in _native.real_sizes(scenario, settings, False)}
            padded = {bounds[signature.rows] for bounds in [*needed, fitting]}
            if real != padded or not self._positions or self._is_told_of_rows():
                self._growing.append(signature.rows)

    def with_room(self, bounds: Bounds, dims: Collection[Dim]) -> Bounds:
        """With `dims` a little larger, so that even the fullest replica has padding."""
        return self._traces.accepted(
            bounds, {d: bounds[d] + 1 for d in self._growing if d in dims}
        )[0]

    def besides(self, all_bounds: Sequence[Bounds]) -> list[Bounds]:
        """`all_bounds` are those of the steps, in their order."""
        largest = {dim: max(bounds[dim] for bounds in all_bounds) for dim in self._signature.dims}
        (larger, stuck), unpadded = self._larger(largest), self._unpadded(all_bounds[0])
        # Rows as long as a table of positions cannot grow, but a shorter example varies them too.
        if reasons := [
            f"the function takes no larger {self._signature.dim_names[dim]!r} "
            f"({type(error).__name__}: {str(error).partition(chr(10))[0]})"
            for dim, error in stuck.items()
            if not any(bounds[dim] < all_bounds[0][dim] for bounds in unpadded)
        ]:
            self._job.notes["bound"] = "; ".join(reasons)
        others: list[Bounds] = []
        for bounds in [*larger, *unpadded]:
            if bounds not in [*all_bounds, *others]:
                others.append(bounds)
        return others

    def _is_told_of_rows(self) -> bool:
        """A function that gets a mask or the number of its rows expects some to be padding."""
        rows = self._signature.rows
        return rows.mask is not None or any(
            (isinstance(value, SizeOf) and value.dim is rows)
            or (
                isinstance(value, Mask)
                and value.shape[:1] == (rows,)
                and not self._has_positions(value)
            )
            for value in self._signature.values.values()
        )

    def _has_positions(self, mask: Mask) -> bool:
        return any(axis in self._positions for axis in mask.shape)

    def _larger(self, bounds: Bounds) -> tuple[list[Bounds], dict[Dim, Exception]]:
        """A little and much larger, and why the function takes neither for some dimensions."""
        near, far = {}, {}
        for i, dim in enumerate(self._growing):
            size = bounds[dim]
            # No two grow by the same amount, so that an axis of a result shows whose it is.
            near[dim] = size + 2 * i + 1, grow(dim, size)
            far[dim] = 2 * size, math.ceil(_A_GOOD_DEAL * size)
            if dim is self._signature.rows and self._positions:
                far[dim] = far[dim][::-1]  # Twice as much of both would cost four runs.
        (nearest, refused), (furthest, also_refused) = (
            self._either(bounds, c) for c in (near, far)
        )
        stuck = {dim: error for dim, error in refused.items() if dim in also_refused}
        return [larger for larger in (nearest, furthest) if larger != bounds], stuck

    def _either(
        self, bounds: Bounds, choices: Mapping[Dim, tuple[int, int]]
    ) -> tuple[Bounds, dict[Dim, Exception]]:
        """Each dimension at its first size or else its second, and why some are at neither."""
        moved, refused = self._traces.accepted(bounds, {d: c[0] for d, c in choices.items()})
        return self._traces.accepted(moved, {dim: choices[dim][1] for dim in refused})

    def _unpadded(self, bounds: Bounds) -> list[Bounds]:
        """A function may need some length, so longer examples stand by."""
        short = self.examples
        specs = self._signature.specs(bounds, sharded=False)
        is_small = sum(math.prod(spec.shape) for spec in specs) <= _SMALL_ARGUMENTS
        if is_small and (taken := [s for s in short[:_MAX_UNPADDED] if self._takes(bounds, s)]):
            return [bounds | sizes for sizes in taken]
        for sizes in [*short[:1], *short[len(short) // 2 :][:1], *short[-1:], self._longest]:
            if self._takes(bounds, sizes):
                return [bounds | sizes]
        return []

    def _takes(self, bounds: Bounds, sizes: Bounds) -> bool:
        """A size of 1 broadcasts, and so fits a function that is made for another."""
        return min(sizes.values(), default=0) > 1 and self._traces.takes(bounds | sizes)
