"""The one road from StableHLO to a device's program.

jaxlib's CPU compiler starts with the partitioner that a TPU's has. Its later passes would lose
what a TPU keeps (bf16, remat, scatter, ragged ops), so they are switched off, and a hook takes the
module and ends the compilation before any code is generated.
"""

import functools
import math
import threading
from dataclasses import dataclass
from typing import Any

import jaxlib._hlo as _hlo  # type: ignore[import-not-found, unused-ignore]
import numpy as np
from jax.extend import backend
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jaxlib import _jax, _xla, xla_client
from jaxlib.mlir.dialects import sdy

from .._native import Error

# The passes and pipelines that only serve the CPU. The passes to keep cannot be listed instead,
# because the hook's own pass has a serial number in its name.
_CPU_PASSES = (
    "async-collective",
    "pre-spmd-partitioner",
    "strip-memory-placement-annotations",
    "SubbytePacker pipeline",
    "HLO passes through layout assignment",
    "hlo normalization",
    "dot-library-passes",
    "after layout assignment",
    "reshape-decomposer",
    "fusion",
    "fusion-wrapper",
    "cpu-all-reduce-combiner",
    "simplification after layout assignment",
    "cpu-parallel-task-assigner",
    "copy-insertion",
    "small-while-loop-hoisting",
)
_PRE_SCHEDULER = 0
_MARK = "__tpusim"  # Ends the module's name. The hook also sees what other threads compile.
_hook_lock = threading.Lock()


@dataclass(frozen=True)
class DeviceProgram:
    """What each device runs, on its own shards."""

    name: str
    text: str
    """HLO with source lines. Its header states the replicas and partitions."""
    proto: bytes
    """The HloModuleProto."""
    replicas: int
    partitions: int
    parameter_shardings: list[Any] | None
    """An OpSharding for each parameter, or None on one partition."""
    result_sharding: Any
    """An OpSharding, a tuple one for several results, or None on one partition."""


def device_program(module: str | bytes, options: bytes | None = None) -> DeviceProgram:
    """Partitions StableHLO or VHLO, given as text or bytecode.

    `options` is a serialized CompileOptionsProto. Without it the module states how many devices
    there are, and XLA chooses the shardings that it leaves open, as under `jax.jit`.
    """
    with mlir.make_ir_context(), ir.Location.unknown():
        parsed = parse_module(module)
        attributes = parsed.operation.attributes
        name = str(attributes["sym_name"].value) if "sym_name" in attributes else "main"
        _adapt_to_cpu(parsed)
        settings = _compile_options(parsed, options)
        if settings.num_replicas * settings.num_partitions == 1 and _places_nothing(parsed):
            proto = _converted(mlir.module_to_bytecode(parsed)).as_serialized_hlo_module_proto()
        else:
            attributes["sym_name"] = ir.StringAttr.get(name + _MARK)
            proto = _run_partitioner(parsed, settings)
    hlo = _hlo.HloModule.from_serialized_hlo_module_proto(proto)
    replicas, partitions = settings.num_replicas, settings.num_partitions
    header, _, body = _text(hlo).partition("\n")
    header = header.replace(_MARK, "", 1)
    header += f", replica_count={replicas}, num_partitions={partitions}"
    shardings = hlo.spmd_parameters_shardings, hlo.spmd_output_sharding
    return DeviceProgram(name, f"{header}\n{body}", proto, replicas, partitions, *shardings)


def unpartitioned_program(module: bytes) -> str:
    """HLO with its shardings. The body of a `shard_map` is a device's program already."""
    return _text(_converted(module).as_hlo_module())


def _converted(module: bytes) -> Any:
    try:
        return _jax.mlir.mlir_module_to_xla_computation(module)
    except _jax.JaxRuntimeError as error:
        raise Error(f"XLA cannot convert this StableHLO: {error}") from error


def _places_nothing(module: Any) -> bool:
    """Whether it has no mesh, donation, layout or memory for XLA's passes to act on.

    That is most of a script's eager ops, and the passes would take most of their time.
    """
    main: Any = ir.SymbolTable(module.operation)["main"]
    lists = [main.attributes[key] for key in {"arg_attrs", "res_attrs"} & {*main.attributes}]
    names = {attribute.name for ports in lists for port in ports for attribute in port}
    has_mesh = any(isinstance(op, sdy.MeshOp) for op in module.body)
    return not has_mesh and names <= {"jax.result_info"}


def _text(hlo: Any) -> str:
    style = _hlo.HloPrintOptions.short_parsable()
    style.print_metadata = True
    return str(hlo.to_string(style))


def parse_module(module: str | bytes) -> Any:
    try:
        if isinstance(module, bytes) and b"StableHLO_v" in module[:32]:
            return _jax.mlir.deserialize_portable_artifact(module, ir.Context.current)
        return ir.Module.parse(module)
    except (ir.MLIRError, _jax.JaxRuntimeError) as error:
        raise Error(f"jaxlib cannot read this StableHLO: {error}") from error


def _adapt_to_cpu(module: Any) -> None:
    """Respells what only a TPU's compiler knows."""

    def visit(op: Any) -> Any:
        attributes = op.attributes
        if op.name == "func.func":
            for key in {"arg_attrs", "res_attrs"} & {*attributes}:
                attributes[key] = ir.ArrayAttr.get([_without_layout(a) for a in attributes[key]])
        elif (
            op.name == "stablehlo.custom_call"
            and attributes["call_target_name"].value == "annotate_device_placement"
        ):
            place = attributes["mhlo.frontend_attributes"]["_xla_buffer_placement"].value
            target = "MoveToHost" if place.endswith("host") else "MoveToDevice"
            attributes["call_target_name"] = ir.StringAttr.get(target)
            attributes["has_side_effect"] = ir.BoolAttr.get(False)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)


def _without_layout(attributes: Any) -> Any:
    """Nothing here assigns a layout that was left to the compiler."""
    kept = [a for a in attributes if (a.name, str(a.attr)) != ("mhlo.layout_mode", '"auto"')]
    return ir.DictAttr.get({a.name: a.attr for a in kept})


def _stated(module: Any, key: str) -> int:
    attributes = module.operation.attributes
    return int(attributes[key].value) if key in attributes else 1


def count_partitions(module: Any) -> int:
    """JAX does not count the devices of an abstract mesh that only the function's body names."""
    meshes = [sdy.MeshAttr(op.mesh) for op in module.body if isinstance(op, sdy.MeshOp)]
    sizes = [math.prod(sdy.MeshAxisAttr(axis).size for axis in mesh.axes) for mesh in meshes]
    return max([_stated(module, "mhlo.num_partitions"), *sizes])


def _compile_options(module: Any, serialized: bytes | None) -> Any:
    if serialized is None:
        replicas = _stated(module, "mhlo.num_replicas")
        options = backend.get_compile_options(replicas, count_partitions(module))
        build = options.executable_build_options
        build.allow_spmd_sharding_propagation_to_parameters = [True]
        build.allow_spmd_sharding_propagation_to_output = [True]
    else:
        options = xla_client.CompileOptions.ParseFromString(serialized)
    ids = np.arange(options.num_replicas * options.num_partitions)
    options.device_assignment = _jax.DeviceAssignment.create(ids.reshape(options.num_replicas, -1))
    options.env_option_overrides = []  # The CPU refuses xla_tpu_* options.
    options.parameter_is_tupled_arguments = False
    options.executable_build_options.debug_options.xla_disable_hlo_passes = ",".join(_CPU_PASSES)
    return options


@functools.lru_cache(maxsize=4)
def cpu_client(devices: int) -> Any:
    """A client of our own, so that JAX needs no more than its one device."""
    return xla_client.make_cpu_client(num_devices=devices)


class _Taken(Exception):
    """Ends the compilation."""


def _run_partitioner(module: Any, options: Any) -> bytes:
    taken: list[bytes] = []

    def take(proto: bytes) -> None:
        if _MARK.encode() in proto:
            taken.append(proto)
            raise _Taken

    client = cpu_client(options.num_replicas * options.num_partitions)
    with _hook_lock:
        _xla.register_xla_transform(_MARK, _PRE_SCHEDULER, take)
        try:
            client.compile_and_load(module, xla_client.DeviceList(tuple(client.devices())), options)
        except _jax.JaxRuntimeError as error:
            if not taken:
                raise Error(f"XLA cannot partition the program: {error}") from error
        finally:
            _xla.clear_xla_transform(_MARK, _PRE_SCHEDULER)
    return taken[0]
