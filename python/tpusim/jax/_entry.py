"""Edits to the parameters and results of a StableHLO module's `main`."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from jax._src.core import physical_aval
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jaxlib.mlir.dialects import sdy


def tensor_type(array: Any) -> Any:
    bits = physical_aval(ShapedArray(array.shape, array.dtype))
    return ir.RankedTensorType.get(bits.shape, mlir.dtype_to_ir_type(bits.dtype))


class Entry:
    """It needs the module's context to be the current one."""

    def __init__(self, module: Any) -> None:
        self._main: Any = ir.SymbolTable(module.operation)["main"]
        self._block = self._main.regions[0].blocks[0]
        # Ordered effects put tokens first. The engine has none, so positions leave them out.
        self._tokens = sum(
            not isinstance(a.type, ir.RankedTensorType) for a in self._block.arguments
        )

    def move_last(self, types: Sequence[Any], positions: Sequence[int]) -> None:
        """Appends parameters of `types`. The first ones so far become those at `positions`."""
        attributes = self._attributes("arg_attrs", len(self._block.arguments))
        added = [self._block.add_argument(kind, ir.Location.unknown()) for kind in types]
        attributes += [{} for _ in types]
        for position in positions:
            self._block.arguments[self._tokens].replace_all_uses_with(added[position])
            self._block.erase_argument(self._tokens)
            attributes[position - len(types)] = attributes[self._tokens]
            del attributes[self._tokens]
        self._set_parameters(attributes)

    def fix_platform(self, index: int) -> None:
        """An export for several platforms takes the one to run on as its first parameter."""
        attributes = self._attributes("arg_attrs", len(self._block.arguments))
        first = self._block.arguments[0]
        with ir.InsertionPoint.at_block_begin(self._block):
            first.replace_all_uses_with(
                mlir.ir_constant(np.array(index, f"int{first.type.element_type.width}"))
            )
        self._block.erase_argument(0)
        self._set_parameters(attributes[1:])

    def donate(self, positions: Collection[int]) -> None:
        attributes = self._attributes("arg_attrs", len(self._block.arguments))
        for position in positions:
            attributes[self._tokens + position]["jax.buffer_donor"] = ir.BoolAttr.get(True)
        self._set("arg_attrs", attributes)

    def make_whole(self, devices: int) -> None:
        """Moves each sharding inside, and makes the parameters and results replicated."""
        attributes = self._attributes("arg_attrs", len(self._block.arguments))
        with ir.InsertionPoint.at_block_begin(self._block):
            for argument, own in zip(self._block.arguments, attributes, strict=True):
                if "sdy.sharding" in own:
                    shard = sdy.ShardingConstraintOp(argument, own["sdy.sharding"])
                    argument.replace_all_uses_except(shard.result, shard.operation)

        def replicated(kind: Any) -> dict[str, Any]:
            axes = ", ".join(["{}"] * getattr(kind, "rank", 0))
            text = f'#sdy.sharding<mesh<["all"={devices}]>, [{axes}]>'
            return {"sdy.sharding": ir.Attribute.parse(text)}

        self._set("arg_attrs", [replicated(kind) for kind in self._main.type.inputs])
        self._set("res_attrs", [replicated(kind) for kind in self._main.type.results])

    def _set_parameters(self, attributes: list[dict[str, Any]]) -> None:
        self._set("arg_attrs", attributes)
        signature = ir.FunctionType.get(list(self._block.arguments.types), self._main.type.results)
        self._main.attributes["function_type"] = ir.TypeAttr.get(signature)

    def _attributes(self, key: str, count: int) -> list[dict[str, Any]]:
        if key not in self._main.attributes:
            return [{} for _ in range(count)]
        return [{named.name: named.attr for named in own} for own in self._main.attributes[key]]

    def _set(self, key: str, attributes: list[dict[str, Any]]) -> None:
        self._main.attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(own) for own in attributes])
