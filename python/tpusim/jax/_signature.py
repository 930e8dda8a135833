"""From a function's arguments to a scenario's `dims` and `inputs`."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._inputs import Data, Dim, Key, Marker, Mask, PerReplica, PerStep, Ragged, SizeOf, Split
from .._job import Job
from .._native import Error


@dataclass
class Leaf:
    """One array among the arguments, and one input of the scenario."""

    name: str
    dtype: Any
    shape: list[Dim | int]
    source: dict[str, Any] = field(default_factory=dict)
    key_impl: Any = None
    """Of a typed key, which travels as its bits."""


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"args[{i}]" for i in range(len(names), count)]


def leaf_names(prefix: str, tree: Any) -> list[str]:
    return [prefix + jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]


def has_markers(arguments: Any) -> bool:
    return any(isinstance(leaf, Marker) for leaf in jax.tree.leaves(arguments))


def _is_numbers(tree: Any) -> bool:
    return isinstance(tree, list) and all(map(np.isscalar, jax.tree.leaves(tree)))


def _spread(leaf: Any) -> Any:
    """A marker around a pytree becomes a pytree of markers."""
    if isinstance(leaf, Split | Ragged | Key):
        return jax.tree.map(lambda array: replace(leaf, data=array), leaf.data, is_leaf=_is_numbers)
    return leaf


def _as_array(value: Any, name: str) -> Any:
    if isinstance(value, jax.Array | jax.ShapeDtypeStruct):
        return value
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(
            f"{name} is not rectangular; tpusim.pad makes an array of rows of different lengths, "
            "and gives the lengths for Dim(per_row=...)"
        ) from error
    if array.dtype.kind in "OSUMm":
        raise Error(
            f"{name} is a {type(value).__name__}, not an array of numbers; "
            "bind such arguments with functools.partial"
        )
    return array


def is_typed_key(array: Any) -> bool:
    return jnp.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)


def is_per_row(axis: Dim | int | None) -> bool:
    return isinstance(axis, Dim) and axis.per_row is not None


def structure(tree: Any) -> Any:
    return jax.tree.structure(tree)


class Signature:
    """The arguments as a list of leaves. Their data is attached to `job`."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], job: Job) -> None:
        self._job = job
        self.states_replicas = False
        self.arguments = jax.tree.map(_spread, tuple(arguments))
        self.names = argument_names(function, len(arguments))
        values = jax.tree.leaves(self.arguments)
        names = [
            n for pair in zip(self.names, self.arguments, strict=True) for n in leaf_names(*pair)
        ]
        # One `batch` cuts all split data, so there is one dimension of rows.
        self.rows = next(filter(None, map(self._stated_rows, values)), Dim())
        self.leaves = [self._leaf(*pair) for pair in zip(names, values, strict=True)]
        used = [axis for leaf in self.leaves for axis in leaf.shape if isinstance(axis, Dim)]
        self.dims = list(dict.fromkeys(used))
        sized = [value.dim for value in values if isinstance(value, SizeOf)]
        self.dim_names = self._name_all(dict.fromkeys(self.dims + sized))

    def to_scenario(self) -> dict[str, Any]:
        batches = {dim.batch for dim in self.dim_names if dim.batch is not None}
        if len(batches) > 1:
            raise Error(f"the dimensions ask for different batches: {sorted(batches)}")
        scenario: dict[str, Any] = {"batch": batches.pop()} if batches else {}
        scenario["dims"] = {name: self._dimension(dim) for dim, name in self.dim_names.items()}
        scenario["inputs"] = [self._input(leaf) for leaf in self.leaves]
        return scenario

    def specs(self, bounds: Mapping[Dim, int]) -> list[jax.ShapeDtypeStruct]:
        return [
            jax.ShapeDtypeStruct(
                [bounds[a] if isinstance(a, Dim) else a for a in leaf.shape], leaf.dtype
            )
            for leaf in self.leaves
        ]

    def bounds_in(self, shapes: Sequence[Sequence[int]]) -> dict[Dim, int]:
        """The size of each dimension, from the padded shape of each leaf."""
        return {
            axis: size
            for leaf, shape in zip(self.leaves, shapes, strict=True)
            for axis, size in zip(leaf.shape, shape, strict=True)
            if isinstance(axis, Dim)
        }

    def unflatten(self, arrays: Sequence[jax.Array]) -> Any:
        return structure(self.arguments).unflatten(
            jax.random.wrap_key_data(array, impl=leaf.key_impl) if leaf.key_impl else array
            for leaf, array in zip(self.leaves, arrays, strict=True)
        )

    @staticmethod
    def _stated_rows(value: Any) -> Dim | None:
        if isinstance(value, Split):
            return value.rows
        if isinstance(value, Ragged):
            return value.dims.get(0)
        if isinstance(value, PerReplica | PerStep):
            has_rows = any(map(is_per_row, value.dims.values()))
            return value.dims.get(0) if has_rows else None
        return None

    def _name_all(self, dims: Iterable[Dim]) -> dict[Dim, str]:
        """The second dimension that would be called "n" is "n#2"."""
        names = {}
        uses = Counter[str]()
        for dim in dims:
            name = dim.name or (
                "rows" if dim is self.rows else "length" if is_per_row(dim) else "n"
            )
            uses[name] += 1
            names[dim] = name if uses[name] == 1 else f"{name}#{uses[name]}"
        return names

    def _leaf(self, name: str, value: Any) -> Leaf:
        if isinstance(value, Mask):
            rows = [self.rows] if any(map(is_per_row, value.shape[:1])) else []
            dtype = jax.dtypes.canonicalize_dtype(value.dtype)
            return Leaf(name, dtype, [*rows, *value.shape], {"fill": 1})
        if isinstance(value, SizeOf):
            rows = [self.rows] if is_per_row(value.dim) else []
            return Leaf(name, np.dtype("int32"), [*rows], {"size_of": value.dim})
        if isinstance(value, Split):
            leaf = self._data(name, value, {0: value.rows or self.rows})
        elif isinstance(value, Ragged):
            leaf = self._data(name, value, {0: self.rows, **value.dims})
        else:
            leaf = self._data(name, value, getattr(value, "dims", {}))
        if isinstance(value, Data):
            leaf.source["pad_value"] = self._job.encode(value.pad_value)
            leaf.source |= {"trust_padding": True} if value.trust_padding else {}
        is_raw_key = leaf.dtype == np.uint32 and leaf.shape == [2]
        if isinstance(value, Key) or leaf.key_impl or is_raw_key:
            leaf.source["random_key"] = True
        return leaf

    def _data(self, name: str, value: Any, dims: Mapping[int, Dim]) -> Leaf:
        arrays: list[Any] = []
        source = self._source(name, value, arrays)
        if not arrays or len({array.ndim for array in arrays}) > 1:
            raise Error(f"{name} needs one or more arrays, all of one rank")
        first = max(arrays, key=lambda array: array.size > 0)
        shape: list[Dim | int] = [
            sizes[0] if len(set(sizes)) == 1 else Dim()
            for sizes in zip(*(array.shape for array in arrays), strict=True)
        ]
        for axis, dim in dims.items():
            if not -first.ndim <= axis < first.ndim:
                raise Error(f"{name} has rank {first.ndim}, and so no axis {axis}")
            shape[axis] = dim
        if any(map(is_per_row, dims.values())) and 0 not in dims:
            shape[0] = self.rows
        if any(isinstance(array, jax.ShapeDtypeStruct) for array in arrays):
            source = {}
        if not is_typed_key(first):
            return Leaf(name, jax.dtypes.canonicalize_dtype(first.dtype), shape, source)
        bits = jax.eval_shape(jax.random.key_data, first)
        return Leaf(
            name, bits.dtype, shape + list(bits.shape[first.ndim :]), source, first.dtype._impl
        )

    def _source(self, name: str, value: Any, arrays: list[Any]) -> dict[str, Any]:
        """The scenario's source for `value`. Appends the arrays that it holds."""

        def attach(data: Any) -> Any:
            array = _as_array(data, name)
            arrays.append(array)
            if isinstance(array, jax.ShapeDtypeStruct):
                return None
            return self._job.add_array(jax.random.key_data(array) if is_typed_key(array) else array)

        if isinstance(value, PerStep):
            return {"per_step": [self._source(name, entry, arrays) for entry in value.entries]}
        if isinstance(value, PerReplica):
            self.states_replicas = True
            return {"per_replica": [attach(array) for array in value.arrays]}
        if isinstance(value, Split | Ragged):
            return {"split": attach(value.data)}
        return {"value": attach(value.data if isinstance(value, Key) else value)}

    def _dimension(self, dim: Dim) -> dict[str, Any]:
        stated = {"pad_to": dim.pad_to, "sizes": dim.sizes}
        entry = {key: self._job.encode(value) for key, value in stated.items() if value is not None}
        self.states_replicas |= dim.sizes is not None
        if dim.per_row is not None:
            lengths = dim.per_row if isinstance(dim.per_row, Marker) else Split(dim.per_row)
            entry["per_row"] = self._source("per_row", lengths, [])
        return entry

    def _input(self, leaf: Leaf) -> dict[str, Any]:
        shape = [
            self.dim_names[axis] if isinstance(axis, Dim) else int(axis) for axis in leaf.shape
        ]
        entry = {
            "name": leaf.name,
            "dtype": np.dtype(leaf.dtype).name,
            "shape": shape,
        } | leaf.source
        if "size_of" in entry:
            entry["size_of"] = self.dim_names[leaf.source["size_of"]]
        return entry
