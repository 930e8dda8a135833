"""Markers around pytrees, turned into pytrees of markers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from .._batch import Batch, is_marking, markers
from .._inputs import Dim, Key, PerReplica, PerStep, Ragged, Split
from .._native import Error
from ._call import leaf_names
from ._objects import flatten, is_object


def spread(tree: Any) -> Any:
    return jax.tree.map(_spread, tree, is_leaf=is_object)


def _spread(leaf: Any) -> Any:
    if isinstance(leaf, Batch):
        return markers([leaf])
    if isinstance(leaf, PerStep) and isinstance(next(iter(leaf.entries), None), Batch):
        return markers(list(leaf.entries))
    if isinstance(leaf, Split | Ragged | Key):
        return jax.tree.map(
            lambda array: replace(leaf, data=array),
            _plain(leaf.data),
            is_leaf=lambda tree: isinstance(tree, list) and _is_numbers(tree),
        )
    if isinstance(leaf, PerStep):
        return _transpose(leaf, "entries", map(_spread, leaf.entries))
    if isinstance(leaf, PerReplica):
        return _transpose(leaf, "arrays", leaf.arrays)
    return leaf


def _is_numbers(tree: Any) -> bool:
    return isinstance(tree, list | tuple) and all(map(np.isscalar, jax.tree.leaves(tree)))


def _is_array(batch: Any) -> bool:
    """A list is the rows of one array, and a tuple of arrays is a pytree."""
    return isinstance(batch, list) or _is_numbers(batch) or jax.tree_util.all_leaves([batch])


def _plain(batch: Any) -> Any:
    """A loader's own kind of mapping is no pytree."""
    is_leaf = isinstance(batch, Mapping) and jax.tree_util.all_leaves([batch])
    return dict(batch) if is_leaf else batch


def _shapes(entry: Any) -> list[tuple[int, ...]]:
    return [np.shape(a) for a in (entry.arrays if isinstance(entry, PerReplica) else [entry])]


def _transpose(marker: Any, field: str, given: Iterable[Any]) -> Any:
    """From one marker around a list of batches to a batch of markers."""
    batches = list(map(_plain, given))
    if all(map(_is_array, batches)):
        return replace(marker, **{field: batches})
    flat = [flatten(batch, is_leaf=_is_numbers) for batch in batches]
    tree = flat[0][1]
    for i, (_, other) in enumerate(flat):
        if other != tree:
            raise Error(f"{type(marker).__name__}: entry {i} is {other}, but entry 0 is {tree}")
    # Axes whose sizes go together, as those of tokens and their mask do, are one dimension.
    dims: dict[tuple[int, ...], Dim] = {}
    markers = []
    names = leaf_names("", tree.unflatten(range(tree.num_leaves)))
    for name, entries in zip(names, zip(*(leaves for leaves, _ in flat), strict=True), strict=True):
        axes = list(zip(*(shape for entry in entries for shape in _shapes(entry)), strict=False))
        rank = len(axes)
        own = {i: dims.setdefault(s, Dim()) for i, s in enumerate(axes) if len(set(s)) > 1}
        own |= {i % rank: dim for i, dim in marker.dims.items() if -rank <= i < rank}
        is_trusted = marker.trust_padding or is_marking(name)
        markers.append(replace(marker, dims=own, trust_padding=is_trusted, **{field: entries}))
    return tree.unflatten(markers)
