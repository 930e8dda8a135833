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
from jax._src.pallas import core, hlo_interpreter, pallas_call
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jaxlib.mlir.dialects import func, stablehlo


def _outline(context: Any, rule: Callable[..., Any], operands: Sequence[Any], types: Any) -> str:
    """Lowers `rule` as a function of its own, and gives its name."""
    module = context.module_context
    signature = ir.FunctionType.get([operand.type for operand in operands], types)
    function = func.FuncOp("kernel", signature, visibility="private", ip=module.ip)
    name = module.symbol_table.insert(function).value
    try:
        with ir.InsertionPoint(block := function.add_entry_block()):
            func.return_(rule(context.replace(const_lowering={}), *block.arguments))
    except Exception:
        module.symbol_table.erase(function)
        raise
    return str(name)


def _lower_kernel(context: Any, *operands: Any, interpret: Any, **parameters: Any) -> Any:
    described = {"kernel_name": parameters["name"] or parameters["jaxpr"].debug_info.func_name}
    types = [
        ir.RankedTensorType.get(aval.shape, mlir.dtype_to_ir_type(aval.dtype))
        for aval in map(core.jax_core.physical_aval, context.avals_out)
    ]
    interpreter = functools.partial(hlo_interpreter.pallas_call_hlo_interpret, **parameters)
    called = []
    try:
        # The interpreter mixes its own counters with values that vary over a shard_map's axes.
        with config._check_vma(False):
            called.append(_outline(context, mlir.lower_fun(interpreter), operands, types))
    except Exception as error:  # It can still be estimated.
        described["refusal"] = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    if cost := parameters["cost_estimate"]:
        figures = "flops", "transcendentals", "bytes_accessed"
        described["custom_call_config"] = {
            "cost_estimate": {key: int(getattr(cost, key)) for key in figures}
        }
    first = parameters["grid_mapping"].num_dynamic_grid_bounds
    aliases = [
        stablehlo.OutputOperandAlias.get([result] if len(types) > 1 else [], first + operand, [])
        for operand, result in parameters["input_output_aliases"]
    ]
    return stablehlo.CustomCallOp(
        types,
        operands,
        "tpu_custom_call",
        backend_config=ir.StringAttr.get(json.dumps(described)),
        called_computations=ir.ArrayAttr.get([ir.FlatSymbolRefAttr.get(name) for name in called]),
        output_operand_aliases=ir.ArrayAttr.get(aliases),
    ).results


RULES = ((pallas_call.pallas_call_p, _lower_kernel),)
