"""Tells the engine what shapes the results would have without padding.

Its padding analysis finds which of a result's axes come from which dimensions. How long they would
be, as the frames of a strided convolution or `[words - 1]`, shows only in a trace at the real size.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import jax

from .. import _native
from .._inputs import Dim, Shapes
from .._job import Job
from ._traces import Bounds, Traces, grow

Steps: TypeAlias = Literal["all", "last", "none"]
"""The steps whose results are wanted."""

_Shape: TypeAlias = tuple[int, ...]


class _Samples:
    """The results' shapes at each set of sizes that has been tried."""

    def __init__(self, traces: Traces, base: Bounds) -> None:
        self._traces = traces
        self._base = base
        self._shapes: dict[tuple[int, ...], list[_Shape]] = {}
        self._padded = self._record(base)

    def add(self, sizes: Bounds) -> Bounds:
        """Gives the dimensions that the function takes at those sizes, or a little above."""
        changes = {dim: size for dim, size in sizes.items() if size != self._base[dim]}
        accepted = self._traces.accepted(self._base, changes)[0]
        self._record(accepted)
        return {dim: size for dim, size in accepted.items() if size != self._base[dim]}

    def varies(self, result: int) -> bool:
        return any(shapes[result] != self._padded[result] for shapes in self._shapes.values())

    def is_plain(self, result: int) -> bool:
        """Whether each axis has always had one size, or that of one dimension."""
        courses = set(zip(*self._shapes, strict=True))
        axes = zip(*(shapes[result] for shapes in self._shapes.values()), strict=False)
        return all(len(set(sizes)) == 1 or sizes in courses for sizes in axes)

    def of(self, result: int) -> list[dict[str, Any]]:
        """An output's `unpadded`."""
        names = [self._traces.signature.dim_names[dim] for dim in self._base]
        return [
            {"sizes": dict(zip(names, sizes, strict=True)), "shape": list(shapes[result])}
            for sizes, shapes in self._shapes.items()
        ]

    def _record(self, sizes: Bounds) -> list[_Shape]:
        shapes = [leaf.shape for leaf in jax.tree.leaves(self._traces.at(sizes).out_info)]
        # A function may return other things at another size, and then tells nothing about these.
        if not self._shapes or len(shapes) == len(self._padded):
            self._shapes[tuple(sizes[dim] for dim in self._base)] = shapes
        return shapes


def outputs(
    job: Job,
    traces: Traces,
    base: Bounds,
    modes: dict[str, str | None],
    shapes: Shapes,
    steps: Steps,
    examples: Sequence[Bounds],
) -> list[dict[str, Any]]:
    """The scenario's `outputs`. `modes` says by name how each result is collected.

    `examples` are the sizes of those that a loader's mask or segments mark, if they are wanted.
    """
    if unknown := sorted(shapes.keys() - modes.keys()):
        raise _native.Error(f"shapes: no result is called {unknown[0]!r}; see {list(modes)[:8]}")
    samples = _sample(job, traces, base, range(len(modes)), steps, examples)
    entries = []
    for result, (name, mode) in enumerate(modes.items()):
        entry: dict[str, Any] = {"name": name} | ({"collect": mode} if mode else {})
        if name in shapes:
            entry |= _stated(traces.signature.dim_names, name, shapes[name] or ())
        elif samples.varies(result) or mode == "concat":
            entry["shape"] = "auto"
        if samples.varies(result) or mode == "concat":
            entry["unpadded"] = samples.of(result)
        entries.append(entry)
    return entries


def _sample(
    job: Job,
    traces: Traces,
    base: Bounds,
    results: Iterable[int],
    steps: Steps,
    examples: Sequence[Bounds],
) -> _Samples:
    """Traces as few sizes as it takes. A result that is no smaller at the smallest never is."""
    samples = _Samples(traces, base)
    if not base or not any(leaf.shape for leaf in jax.tree.leaves(traces.at(base).out_info)):
        return samples
    names = traces.signature.dim_names
    real = [
        {dim: sizes[names[dim]] for dim in base}
        for sizes in _native.real_sizes(job.read(), job.native_settings(), steps == "last")
    ]
    real += [real[-1] | sizes for sizes in examples if any(map(_is_marked, sizes))]
    smallest = {dim: max(min(sizes[dim] for sizes in real), 1) for dim in base}
    moved = samples.add({d: n if n < base[d] else grow(d, base[d]) for d, n in smallest.items()})
    if stuck := {
        d: grow(d, base[d]) for d, n in smallest.items() if n < base[d] and d not in moved
    }:
        samples.add(moved | stuck)
    varying = [result for result in results if samples.varies(result)]
    if not varying or steps == "none":
        return samples
    # Sizes that are rounded up follow their dimension at some sizes, but not at the next.
    samples.add({dim: size + 1 for dim, size in moved.items()})
    if not all(map(samples.is_plain, varying)):
        for sizes in real:
            samples.add(sizes)
    return samples


def _is_marked(dim: Dim) -> bool:
    return dim.mask is not None or dim.segments is not None


def _stated(dim_names: dict[Dim, str], name: str, dims: Sequence[Dim | None]) -> dict[str, Any]:
    if any(dim is not None and dim not in dim_names for dim in dims):
        raise _native.Error(f"shapes: each axis of {name!r} takes None or an argument's Dim")
    return {"shape": [dim_names[dim] if dim else None for dim in dims]} if any(dims) else {}
