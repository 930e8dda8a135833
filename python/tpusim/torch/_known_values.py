"""Values that Python may read during a trace, because they do not depend on the batch.

if positions.max() > self.cached_length: ...    # From shapes and weights alone.
if torch.rand([]) < self.layerdrop: continue    # A single draw is taken to be high.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.utils._python_dispatch import _disable_current_modes

from ._interpreter import ancestors

_HIGH_DRAW = 1 - 2**-24


class KnownValues:
    """Runs the part of the graph so far that leads to a value, in eager PyTorch."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        """`weights` are the first of the graph's arguments."""
        self._tracer: Any = get_proxy_mode().tracer  # type: ignore[union-attr]
        arguments = self._tracer.graph.find_nodes(op="placeholder")
        pairs = zip(arguments, weights, strict=False)
        self._values: dict[Node, Any] = {node: x for node, x in pairs if not x.is_meta}

    def value_of(self, scalar: Any) -> Any:
        """None if the batch, a weight without values or a random tensor has a part in it."""
        fake = scalar.from_functional() if hasattr(scalar, "from_functional") else scalar
        slot = get_proxy_slot(fake, self._tracer, None)
        if slot is None:
            return None
        missing = ancestors([slot.proxy.node], self._values)
        if any(node.op == "placeholder" or _is_random_tensor(node) for node in missing):
            return None
        with _disable_current_modes(), torch.no_grad():
            for node in missing:
                self._values[node] = self._evaluate(node)
            return self._values[slot.proxy.node].item()

    def _evaluate(self, node: Node) -> Any:
        if node.op == "get_attr":
            return getattr(self._tracer.root, str(node.target))
        if _is_single_draw(node):
            return torch.full(node.meta["val"].shape, _HIGH_DRAW)
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self._on_cpu)
        return node.target(*args, **kwargs)  # type: ignore[operator]

    def _on_cpu(self, node: Node) -> Any:
        value = self._values[node]
        return value.cpu() if isinstance(value, torch.Tensor) else value


def _is_single_draw(node: Node) -> bool:
    return node.target is torch.ops.aten.rand.default and node.meta["val"].numel() == 1


def _is_random_tensor(node: Node) -> bool:
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_random and not _is_single_draw(node)
