"""From a function's arguments to a scenario's `dims` and `inputs`."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, Sharding

from .._inputs import Data, Dim, Key, Marker, Mask, PerReplica, PerStep, Ragged, SizeOf, Split
from .._job import Job
from .._native import Error
from ._call import Call, Layout, is_typed_key, key_impl, leaf_names, named_leaves
from ._objects import Static, is_object, pack
from ._spread import spread
from ._stablehlo import as_function


@dataclass
class Leaf:
    """One array among the arguments, and one input of the scenario."""

    name: str
    dtype: Any
    shape: list[Dim | int]
    source: dict[str, Any] = field(default_factory=dict)
    key_impl: Any = None
    """Of a typed key, which travels as its bits."""
    sharding: Sharding | None = None
    is_weak: bool = False
    """A Python number takes the type of the array that it meets."""


def argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[:count] + [f"args[{i}]" for i in range(len(names), count)]


def _call_last(*arguments: Any) -> Any:
    return arguments[-1](*arguments[:-1])


def _call_method(method: Callable[..., Any], *arguments: Any) -> Any:
    return method(arguments[-1], *arguments[:-1])


def _bind(
    function: Callable[..., Any], arguments: Sequence[Any]
) -> tuple[Callable[..., Any], list[str], list[Any]]:
    """Names the arguments. A model that is itself the function becomes one more, "self"."""
    function = as_function(function)
    names = argument_names(function, len(arguments))
    static = getattr(getattr(function, "_jit_info", None), "static_argnums", ())
    values = [
        Static(value) if i in static or i - len(arguments) in static else value
        for i, value in enumerate(arguments)
    ]
    if is_object(function):
        return _call_last, [*names, "self"], [*values, function]
    if inspect.ismethod(function) and is_object(function.__self__):
        method = functools.partial(_call_method, function.__func__)
        return method, [*names, "self"], [*values, function.__self__]
    return function, names, values


def has_markers(arguments: Any) -> bool:
    return any(isinstance(leaf, Marker) for leaf in jax.tree.leaves(arguments))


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


def is_per_row(axis: Dim | int | None) -> bool:
    return isinstance(axis, Dim) and axis.per_row is not None


def structure(tree: Any) -> Any:
    return jax.tree.structure(tree)


class Signature:
    """The arguments as a list of leaves. Their data is attached to `job`."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], job: Job) -> None:
        self._job = job
        self.states_replicas = False
        function, self.names, bound = _bind(function, arguments)
        self.arguments, graph = pack(spread(tuple(bound)))
        self.values = named_leaves(self.names, self.arguments)
        values = self.values.values()
        # One `batch` cuts all split data, so there is one dimension of rows.
        self.rows = next(filter(None, map(self._stated_rows, values)), Dim())
        self.leaves = [self._leaf(*pair) for pair in self.values.items()]
        impls = tuple(leaf.key_impl for leaf in self.leaves)
        self.call = Call(function, (*self.names,), Layout(structure(self.arguments), graph, impls))
        used = [axis for leaf in self.leaves for axis in leaf.shape if isinstance(axis, Dim)]
        self.dims = list(dict.fromkeys(used))
        sized = [value.dim for value in values if isinstance(value, SizeOf)]
        self.dim_names = self._name_all(dict.fromkeys(self.dims + sized))

    def is_on_mesh(self) -> bool:
        """Whether that is plain before the function is traced."""
        sizes = [leaf.sharding.num_devices for leaf in self.leaves if leaf.sharding]
        return max([jax.sharding.get_abstract_mesh().size, *sizes]) > 1 and not self.states_replicas

    def strengthen(self, positions: Collection[int]) -> None:
        """Gives a fixed type to the Python numbers in these arguments, which are carried."""
        pairs = enumerate(zip(self.names, self.arguments, strict=True))
        carried = {name for i, pair in pairs if i in positions for name in leaf_names(*pair)}
        for leaf in self.leaves:
            leaf.is_weak &= leaf.name not in carried

    def to_scenario(self) -> dict[str, Any]:
        batches = {dim.batch for dim in self.dim_names if dim.batch is not None}
        if len(batches) > 1:
            raise Error(f"the dimensions ask for different batches: {sorted(batches)}")
        scenario: dict[str, Any] = {"batch": batches.pop()} if batches else {}
        scenario["dims"] = {name: self._dimension(dim) for dim, name in self.dim_names.items()}
        scenario["inputs"] = [self._input(leaf) for leaf in self.leaves]
        return scenario

    def types(self, bounds: Mapping[Dim, int], *, sharded: bool) -> tuple[Any, ...]:
        """The shape, type, sharding and weakness of each leaf."""
        return tuple(
            (
                tuple(bounds[axis] if isinstance(axis, Dim) else axis for axis in leaf.shape),
                leaf.dtype,
                leaf.sharding if sharded else None,
                leaf.is_weak,
            )
            for leaf in self.leaves
        )

    def specs(self, bounds: Mapping[Dim, int], *, sharded: bool) -> list[jax.ShapeDtypeStruct]:
        return [
            jax.ShapeDtypeStruct(shape, dtype, sharding=sharding, weak_type=is_weak)
            for shape, dtype, sharding, is_weak in self.types(bounds, sharded=sharded)
        ]

    def bounds_in(self, shapes: Sequence[Sequence[int]]) -> dict[Dim, int]:
        """The size of each dimension, from the padded shape of each leaf."""
        return {
            axis: size
            for leaf, shape in zip(self.leaves, shapes, strict=True)
            for axis, size in zip(leaf.shape, shape, strict=True)
            if isinstance(axis, Dim)
        }

    @staticmethod
    def _stated_rows(value: Any) -> Dim | None:
        if isinstance(value, Split):
            return value.rows
        if isinstance(value, Ragged):
            return value.dims.get(0)
        if isinstance(value, PerReplica | PerStep):
            is_dealt = any(isinstance(entry, Split) for entry in getattr(value, "entries", ()))
            has_rows = is_dealt or any(map(is_per_row, value.dims.values()))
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
            # JAX fills a lookup outside a table with NaN, and no loader pads with such an id.
            leaf.source |= {"keep_in_range": True} if np.dtype(leaf.dtype).kind in "iu" else {}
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
        impl = key_impl(first)
        dtype = jax.dtypes.canonicalize_dtype(np.uint32 if impl else first.dtype)
        leaf = Leaf(name, dtype, [*shape, *(impl.key_shape if impl else ())], source, impl)
        leaf.is_weak = type(value) in (int, float, complex) or getattr(value, "weak_type", False)
        sharding = getattr(first, "sharding", None)
        if isinstance(sharding, NamedSharding) or (
            sharding and sharding.memory_kind == "pinned_host"
        ):
            leaf.sharding = sharding
        return leaf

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
        for key in ("per_row", "mask", "segments"):
            if (data := getattr(dim, key)) is not None:
                entry[key] = self._source(
                    key, data if isinstance(data, Marker) else Split(data), []
                )
        if dim.side != "right":
            entry["side"] = dim.side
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
