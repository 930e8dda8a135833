"""Pallas kernels, lowered by JAX's interpreter in place of Mosaic.

A kernel stays one `tpu_custom_call`, which is what `estimate` prices. Its called computation is
the interpreter's loop over the grid, which is what runs. One that the interpreter refuses calls
nothing, and its `backend_config` says why.
"""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import config
from jax._src.pallas import mpmd, pallas_call
from jax.extend.mlir import ir
from jax.sharding import ManualAxisType
from jaxlib.mlir.dialects import func, stablehlo

from ._entry import tensor_type


def _outline(context: Any, rule: Callable[..., Any], operands: Sequence[Any], types: Any) -> str:
    """Lowers `rule` as a function of its own, and gives its name."""
    module = context.module_context
    signature = ir.FunctionType.get([operand.type for operand in operands], types)
    function = func.FuncOp("kernel", signature, ip=module.ip)
    function.attributes["sym_visibility"] = ir.StringAttr.get("private")
    name = module.symbol_table.insert(function).value
    try:
        with ir.InsertionPoint(block := function.add_entry_block()):
            func.return_(rule(context.replace(const_lowering={}), *block.arguments))
    except Exception:
        module.symbol_table.erase(function)
        raise
    return str(name)


def _lower_kernel(
    lower: Callable[..., Any], context: Any, *operands: Any, **parameters: Any
) -> Any:
    jaxpr = parameters.get("jaxpr") or parameters["jaxprs"][0]
    name = parameters["name"] or jaxpr.debug_info.func_name
    described: dict[str, Any] = {"kernel_name": name}
    types = [tensor_type(aval) for aval in context.avals_out]
    interpreter = functools.partial(lower, **parameters | {"interpret": True})
    bodies = []
    try:
        # The interpreter mixes its own counters with values that vary over a shard_map's axes.
        with config._check_vma(False):
            avals = [aval.update(manual_axis_type=ManualAxisType()) for aval in context.avals_in]
            body = _outline(context.replace(avals_in=avals), interpreter, operands, types)
        bodies.append(ir.FlatSymbolRefAttr.get(body))
    except Exception as error:  # It can still be estimated.
        reason = str(error).partition("\n")[0] or type(error).__name__
        refusal = f"JAX's interpreter cannot run the Pallas kernel '{name}': {reason}"
        described["refusal"] = refusal.replace('"', "'")
    if cost := parameters["cost_estimate"]:
        figures = "flops", "transcendentals", "bytes_accessed"
        stated = {key: int(getattr(cost, key)) for key in figures}
        described["custom_call_config"] = {"cost_estimate": stated}
    first = getattr(parameters.get("grid_mapping"), "num_dynamic_grid_bounds", 0)
    aliases = [
        stablehlo.OutputOperandAlias.get([result] if len(types) > 1 else [], first + operand, [])
        for operand, result in dict(parameters["input_output_aliases"]).items()
    ]
    return stablehlo.CustomCallOp(
        types,
        operands,
        "tpu_custom_call",
        backend_config=ir.StringAttr.get(json.dumps(described)),
        called_computations=ir.ArrayAttr.get(bodies),
        output_operand_aliases=ir.ArrayAttr.get(aliases),
    ).results


RULES = (
    (
        pallas_call.pallas_call_p,
        functools.partial(_lower_kernel, pallas_call._pallas_call_lowering),
    ),
    (mpmd.mpmd_map_p, functools.partial(_lower_kernel, mpmd._mpmd_map_fallback_lowering)),
)
