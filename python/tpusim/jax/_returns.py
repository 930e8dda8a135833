"""From a scenario's outputs back to what the function returned and updated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ._call import Layout, named_leaves
from ._objects import unpack


@dataclass(frozen=True)
class Returns:
    """Builds the function's results."""

    tree: Any
    graph: Any
    names: list[str]

    def __call__(self, outputs: Mapping[str, Any]) -> Any:
        return unpack(self.tree.unflatten(outputs[name] for name in self.names), self.graph)


@dataclass(frozen=True)
class Updates:
    """Builds the arguments that the function has updated in place, by their names."""

    arguments: tuple[str, ...]
    layout: Layout
    given: dict[str, Any]
    """By a variable's name: its value, if the function leaves it alone."""
    outputs: dict[str, str]
    """By a variable's name: the output that has its new value."""

    @staticmethod
    def of(
        arguments: tuple[str, ...], layout: Layout, given: dict[str, Any], outputs: dict[str, str]
    ) -> "Updates":
        kept = _variables(arguments, layout).keys() - outputs.keys()
        return Updates(arguments, layout, {name: given[name] for name in kept}, outputs)

    def __call__(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        values = self.given | {name: outputs[output] for name, output in self.outputs.items()}
        leaves = [values[name] for name in _variables(self.arguments, self.layout)]
        # The objects can go on to be updated, which read-only arrays would refuse.
        leaves = [jnp.array(x) if isinstance(x, np.ndarray) else x for x in leaves]
        objects = unpack(self.layout.unflatten(leaves), self.layout.graph)
        return {
            n: value for n, value in zip(self.arguments, objects, strict=True) if value is not None
        }


def _variables(arguments: tuple[str, ...], layout: Layout) -> dict[str, Any]:
    return named_leaves(arguments, layout.tree.unflatten(range(layout.tree.num_leaves)))
