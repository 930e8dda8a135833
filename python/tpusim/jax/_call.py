"""A function and the structure of its arguments, traced on flat lists of arrays."""

import functools
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import source_info_util
from jax.sharding import AbstractMesh, PartitionSpec

from ._lowering import Lowering
from ._objects import holds, is_node, pack, unpack

_LIBRARIES = ("tpusim", "flax", "optax", "equinox", "haiku")
_hidden: set[str] = set()


def hide_library_frames() -> None:
    """A finding should name the user's line that calls a layer, not a line inside the layer."""
    for name in _LIBRARIES:
        path = getattr(sys.modules.get(name), "__file__", None)
        if path and name not in _hidden:
            _hidden.add(name)
            source_info_util.register_exclusion(os.path.dirname(path) + os.sep)
    # JAX counts its own Pallas kernels as the user's code.
    kernels = getattr(sys.modules.get("jax.experimental.pallas.ops"), "__file__", "")
    if os.path.dirname(kernels) in source_info_util._include_paths:
        source_info_util._include_paths.remove(os.path.dirname(kernels))
        source_info_util._include_path_regex.cache_clear()
        source_info_util.is_user_filename.cache_clear()


def unbound_axis(error: NameError) -> str | None:
    """The name that a collective asked for, if that is what failed."""
    found = re.search(r"unbound axis name: (.+?)(?:\. |\.?$)", str(error), re.MULTILINE)
    return found[1] if found else None


def is_typed_key(array: Any) -> bool:
    return jnp.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)


def leaf_names(prefix: str, tree: Any) -> list[str]:
    return [prefix + jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]


def named_leaves(names: Sequence[str], arguments: Sequence[Any]) -> dict[str, Any]:
    return {
        name: leaf
        for prefix, tree in zip(names, arguments, strict=True)
        for name, leaf in zip(leaf_names(prefix, tree), jax.tree.leaves(tree), strict=True)
    }


@dataclass(frozen=True)
class Layout:
    """How flat arrays make up pytrees, objects and typed keys."""

    tree: Any
    graph: Any
    key_impls: tuple[Any, ...]

    def unflatten(self, arrays: Sequence[Any]) -> Any:
        """A typed key travels as its bits."""
        return self.tree.unflatten(
            jax.random.wrap_key_data(array, impl=impl) if impl and _are_bits(array) else array
            for array, impl in zip(arrays, self.key_impls, strict=True)
        )


def _are_bits(array: Any) -> bool:
    return hasattr(array, "dtype") and not is_typed_key(array)


def key_impl(array: Any) -> Any:
    return array.dtype._impl if is_typed_key(array) else None


@dataclass(frozen=True)
class Call:
    """It holds none of the arguments' data."""

    function: Callable[..., Any]
    names: tuple[str, ...]
    layout: Layout


class Trace:
    """A call at one set of shapes. With a `mesh`, collectives mean what they do under `jax.pmap`.

    Its outputs are the function's results, and then the variables that it has updated in place.
    """

    results_graph: Any
    updated: list[str]
    """The names of those variables."""
    objects: Layout
    """Of the arguments that hold NNX objects, after the call. The others are None."""

    def __init__(self, call: Call, specs: Sequence[Any], mesh: AbstractMesh | None) -> None:
        def flat(*leaves: jax.Array) -> Any:
            outputs = self._call(call, leaves)
            return jax.tree.map(lambda x: jax.random.key_data(x) if is_typed_key(x) else x, outputs)

        flat.__name__ = getattr(call.function, "__name__", "function")
        function: Any = flat
        if mesh is not None:
            # Each replica gets its own data, so the specs only have to leave the shapes alone.
            same = PartitionSpec()
            function = jax.shard_map(
                flat, mesh=mesh, in_specs=same, out_specs=same, check_vma=False
            )
        hide_library_frames()
        self._is_manual = mesh is not None
        self._traced = jax.jit(function, keep_unused=True).trace(*specs)
        self.jaxpr = self._traced.jaxpr
        self.out_info = self._traced.out_info

    def _call(self, call: Call, leaves: Sequence[jax.Array]) -> tuple[Any, list[Any]]:
        packed = call.layout.unflatten(leaves)
        before = named_leaves(call.names, packed)
        arguments = unpack(packed, call.layout.graph)
        results, self.results_graph = pack(call.function(*arguments))
        mutable = [a if holds(p, is_node) else None for a, p in zip(arguments, packed, strict=True)]
        packed, graph = pack(mutable)
        after = named_leaves(call.names, packed)
        self.objects = Layout(jax.tree.structure(packed), graph, (*map(key_impl, after.values()),))
        # What a function writes into a plain dict is dropped, as under `jax.jit`.
        variables = jax.tree.map(lambda x: x if is_node(x) else None, packed, is_leaf=is_node)
        names = named_leaves(call.names, variables)
        self.updated = [name for name in names if after[name] is not before.get(name)]
        return results, [after[name] for name in self.updated]

    @functools.cached_property
    def lowering(self) -> Lowering:
        return Lowering(self._traced, is_manual=self._is_manual, donated=_donated(self.jaxpr))

    def has_callbacks(self) -> bool:
        return "lowering" in vars(self) and bool(self.lowering.callbacks)


def _donated(jaxpr: Any) -> list[int]:
    """The arguments that go straight to a jitted function that donates them."""
    given: set[int] = set()
    for equation in jaxpr.eqns:
        positions = [i for i, flag in enumerate(equation.params.get("donated_invars", ())) if flag]
        if equation.primitive.name == "shard_map":
            positions = _donated(equation.params["jaxpr"])
        given.update(id(equation.invars[i]) for i in positions)
    return [i for i, variable in enumerate(jaxpr.invars) if id(variable) in given]
