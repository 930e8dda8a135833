"""Flax NNX and Equinox objects as plain pytrees of arrays. Neither library is imported here."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from .._inputs import Marker

flatten: Callable[..., tuple[list[Any], Any]] = (
    jax.tree.flatten
)  # jaxlib has no type for a treedef.


@jax.tree_util.register_static
@dataclass(frozen=True)
class Static:
    """A value that the function gets as it is."""

    value: Any


@jax.tree_util.register_pytree_with_keys_class
@dataclass(frozen=True)
class Node:
    """The variables of one NNX object. One that several objects share is in the first of them."""

    state: Any

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        leaves, tree = jax.tree.flatten_with_path(self.state)
        return [(_attribute_path(path), leaf) for path, leaf in leaves], tree

    @classmethod
    def tree_unflatten(cls, tree: Any, leaves: Any) -> "Node":
        return cls(tree.unflatten(leaves))


def _attribute_path(path: Any) -> Any:
    """As the user would spell it, `layers.0.kernel`, without the variable's `.value`."""
    keys = [key for key in path if key != jax.tree_util.GetAttrKey("value")]
    return jax.tree_util.GetAttrKey(jax.tree_util.keystr(tuple(keys), simple=True, separator="."))


def _is_nnx(value: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(value, nnx.Pytree | nnx.Variable)


def _is_equinox(value: Any) -> bool:
    equinox = sys.modules.get("equinox")
    return equinox is not None and isinstance(value, equinox.Module)


def is_object(value: Any) -> bool:
    return _is_nnx(value) or _is_equinox(value)


def holds(tree: Any, is_wanted: Callable[[Any], bool]) -> bool:
    return any(map(is_wanted, jax.tree.leaves(tree, is_leaf=is_wanted)))


def is_node(value: Any) -> bool:
    return isinstance(value, Node)


def pack(tree: Any) -> tuple[Any, Any]:
    """Gives a pytree whose leaves are all data, and the graph of the NNX objects that it held."""
    leaves, structure = flatten(tree, is_leaf=is_object)
    graph, states = None, []
    if objects := list(filter(_is_nnx, leaves)):
        graph, state = sys.modules["flax.nnx"].split(objects, graph=True)
        states = [Node(state.get(i)) for i in range(len(objects))]
    nodes = iter(states)

    def packed(leaf: Any) -> Any:
        if _is_nnx(leaf):
            return next(nodes)
        return jax.tree.map(_static_unless_data, leaf) if _is_equinox(leaf) else leaf

    return structure.unflatten(map(packed, leaves)), graph


def _static_unless_data(leaf: Any) -> Any:
    """As under `eqx.filter_jit`: an activation, a flag or a dropout rate is not an array."""
    is_data = isinstance(leaf, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct | Marker)
    return leaf if is_data else Static(leaf)


def unpack(tree: Any, graph: Any) -> Any:
    leaves, structure = flatten(tree, is_leaf=lambda x: isinstance(x, Node | Static))
    objects = iter(())
    if graph is not None:
        from flax import nnx

        states = enumerate(leaf.state for leaf in leaves if is_node(leaf))
        state = nnx.State({i: part for i, part in states if part is not None})
        objects = iter(nnx.merge(graph, state))
    return structure.unflatten(
        next(objects) if is_node(leaf) else leaf.value if isinstance(leaf, Static) else leaf
        for leaf in leaves
    )
