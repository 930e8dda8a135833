"""Runs an exported graph on JAX's arrays."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax import Array
from torch.fx import GraphModule, Node

from ._places import Place
from ._tensors import spec_of, to_array
from .aten import RULES, Call, cast

# They say where a result lies in PyTorch's memory, or what its type is, which the Call has.
_UNUSED_ARGUMENTS = frozenset(
    ["device", "dtype", "generator", "layout", "memory_format", "non_blocking", "pin_memory"]
) | {"requires_grad"}

# What Python computes with the result of `.item()`, where an operator of JAX's arrays does not.
_ON_NUMBERS: dict[Any, Callable[..., Any]] = {
    math.ceil: lambda x: jnp.ceil(x).astype(int),
    math.floor: lambda x: jnp.floor(x).astype(int),
    math.trunc: lambda x: x.astype(int),
    torch.sym_float: lambda x: x.astype(float),
    torch.sym_int: lambda x: x.astype(int),
    torch.sym_ite: jnp.where,
    torch.sym_max: jnp.maximum,
    torch.sym_min: jnp.minimum,
    torch.sym_not: jnp.logical_not,
    torch._sym_sqrt: jnp.sqrt,  # type: ignore[attr-defined]
}
_NUMBER_TYPES = {torch.SymBool: bool, torch.SymFloat: float, torch.SymInt: int}


def ancestors(nodes: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """`nodes` and all that they need, up to those that are `known`, in the graph's order."""
    found: set[Node] = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if node not in found and node not in known:
            found.add(node)
            pending += node.all_input_nodes
    return sorted(found)


class Interpreter:
    def __init__(self, key: Array) -> None:
        self._key = key
        self._draws = itertools.count()

    def run(self, module: GraphModule, arguments: Sequence[Any]) -> Any:
        """Only what the results need runs, so assertions do not."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        output = module.graph.output_node()
        for node in ancestors(output.all_input_nodes, values):
            place: Place = node.meta.get("custom", {}).get("place", Place())
            args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
            try:
                values[node] = place.call(functools.partial(self._apply, node, args, kwargs))
            except NotImplementedError as error:
                raise place.refusal(f"{node.target} cannot run: {error}") from error
        return torch.fx.map_arg(output.args[0], values.__getitem__)

    def _apply(self, node: Node, args: Any, kwargs: Any) -> Any:
        target: Any = node.target
        if node.op == "get_attr":
            value = operator.attrgetter(target)(node.graph.owning_module)
            return jnp.asarray(to_array(value)) if isinstance(value, torch.Tensor) else value
        if target is torch.ops.higher_order.cond:
            return self._cond(*args)
        if target is torch.ops.higher_order.while_loop:
            return self._while_loop(*args)
        if target in _ON_NUMBERS or getattr(operator, target.__name__, None) is target:
            return _ON_NUMBERS.get(target, target)(*args)
        expected = node.meta.get("val")
        several = isinstance(expected, list | tuple)
        specs = [_spec(value) for value in (expected if several else [expected])]  # type: ignore[union-attr]
        if not isinstance(target, torch._ops.OpOverload) or target.name() not in RULES:
            raise NotImplementedError("tpusim has no rule for it, and PyTorch no decomposition")
        first = next(spec for spec in specs if spec is not None)
        call = Call(first.shape, first.dtype, self._new_key, functools.partial(_layout, node))
        results = RULES[target.name()](call, *_in_order(target, args, kwargs))
        pairs = zip(results if several else [results], specs, strict=True)
        typed = [_checked(result, spec) for result, spec in pairs]
        return typed if several else typed[0]

    def _new_key(self) -> Array:
        return jax.random.fold_in(self._key, next(self._draws))

    def _cond(self, choice: Any, yes: GraphModule, no: GraphModule, operands: Any) -> Any:
        branches = (functools.partial(self.run, branch, operands) for branch in (yes, no))
        return jax.lax.cond(jnp.reshape(choice, ()).astype(bool), *branches)

    def _while_loop(self, test: GraphModule, body: GraphModule, state: Any, others: Any) -> Any:
        def step(carried: Any) -> Any:
            count, state = carried
            inner = Interpreter(jax.random.fold_in(key, count))
            return count + 1, list(inner.run(body, [*state, *others]))

        def goes_on(carried: Any) -> Any:
            return self.run(test, [*carried[1], *others]).reshape(())

        key = self._new_key()
        return jax.lax.while_loop(goes_on, step, (0, list(state)))[1]


def _spec(value: Any) -> jax.ShapeDtypeStruct | None:
    if not isinstance(value, torch.Tensor):
        kind = _NUMBER_TYPES.get(type(value), type(value))
        return None if value is None else jax.ShapeDtypeStruct((), jnp.dtype(kind))
    if not all(isinstance(size, int) for size in value.shape):
        raise NotImplementedError(
            "the shape of its result depends on the data, and a TPU's shapes are fixed; "
            "keep the padded shape and use torch.where"
        )
    return spec_of(value)


def _layout(node: Node) -> tuple[Sequence[int], int]:
    operand = node.all_input_nodes[0].meta["val"]
    return operand.stride(), operand.storage_offset()


def _in_order(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    return [
        args[i] if i < len(args) else kwargs.get(argument.name, argument.default_value)
        for i, argument in enumerate(op._schema.arguments)
        if argument.name not in _UNUSED_ARGUMENTS
    ]


def _checked(result: Array | None, spec: jax.ShapeDtypeStruct | None) -> Array | None:
    if result is None or spec is None:
        return None
    if result.shape != spec.shape:
        raise NotImplementedError(f"its rule gives the shape {result.shape}, not {spec.shape}")
    return cast(result, spec.dtype)
