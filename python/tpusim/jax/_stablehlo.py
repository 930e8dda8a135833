"""StableHLO as a program: text, bytecode, or what `jax.export` serializes."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.mlir import ir
from jax.interpreters import mlir

from .._native import Error
from ._entry import Entry, tensor_type
from ._partitioner import device_program, parse_module, unpartitioned_program

_BYTECODE = b"ML\xefR"


def to_hlo(program: bytes, partition: bool) -> str:
    """Unless `partition`, the HLO is what `as_text(dialect="hlo")` would have printed."""
    with mlir.make_ir_context(), ir.Location.unknown():
        is_export = _BYTECODE in program and not program.startswith(_BYTECODE)
        module = _exported_module(program) if is_export else parse_module(program)
        bytecode = bytes(mlir.module_to_bytecode(module))
    return device_program(bytecode).text if partition else unpartitioned_program(bytecode)


def _exported_module(serialized: bytes) -> Any:
    """Its parameters are the exported function's arguments, whether it uses them or not."""
    try:
        exported = jax.export.deserialize(bytearray(serialized))
    except Exception as error:  # A damaged file fails in many ways.
        raise Error(f"jax.export cannot read this: {error}") from error
    if any(jax.export.is_symbolic_dim(size) for a in exported.in_avals for size in a.shape):
        raise Error(
            "this was exported with symbolic shapes; export it at the padded shapes, or give "
            "jax.export.deserialize(...) and its arguments to tpusim in Python"
        )
    module = parse_module(exported.mlir_module_serialized)
    entry = Entry(module)
    if len(exported.platforms) > 1:
        entry.fix_platform(exported.platforms.index("tpu") if "tpu" in exported.platforms else 0)
    types = [tensor_type(aval) for aval in exported.in_avals]
    entry.move_last(types, exported.module_kept_var_idx)
    return module


def as_function(program: Any) -> Callable[..., Any]:
    """An Exported or its `call` runs here whatever platform it is for. The rest is as it is."""
    exported = getattr(program, "__self__", program)
    if not isinstance(exported, jax.export.Exported):
        return program  # type: ignore[no-any-return]
    if "tpu" not in exported.platforms:
        checks = *exported.disabled_safety_checks, jax.export.DisabledSafetyCheck.platform()
        exported = dataclasses.replace(exported, disabled_safety_checks=checks)
    return exported.call


def convert_file(descriptor: int, partition: bool) -> bool:
    """For the command line: writes the HLO over the module, or else the reason why not."""
    with open(descriptor, "r+b") as file:
        file.seek(0)
        try:
            answer, is_converted = to_hlo(file.read(), partition), True
        except Error as error:
            answer, is_converted = str(error), False
        file.seek(0)
        file.truncate()
        file.write(answer.encode())
    return is_converted
