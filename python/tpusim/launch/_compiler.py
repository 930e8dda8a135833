"""The plug-in's Compile: from what JAX sends to what the engine and JAX need to know."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jax.extend.mlir import ir
from jax.interpreters import mlir
from jaxlib import xla_client

from .._host import Host
from ..jax._partitioner import DeviceProgram, device_program, parse_module
from ._script import Function, compiled_function

# A donor that XLA has matched with no result is left to the script.
_UNUSED_DONORS = re.compile(r", buffer_donor=\{ .*? \}")


@dataclass
class Port:
    """A parameter or a result."""

    is_token: bool
    memory: str
    is_replicated: bool = False


@dataclass
class Partitioned:
    function: Function
    host: Host
    hlo: str
    parameters: list[Port]
    results: list[Port]
    replicas: int
    device_ids: list[int]
    device_assignment: bytes
    optimized_program: bytes


def partition(module: bytes, options: bytes) -> Partitioned:
    """Takes VHLO and a CompileOptionsProto."""
    program = device_program(module, options)
    with mlir.make_ir_context():
        parameters, results = _ports(parse_module(module))
    for port, sharding in zip(parameters, program.parameter_shardings or (), strict=False):
        port.is_replicated = xla_client.HloSharding.from_proto(sharding).is_replicated()
    assignment = xla_client.CompileOptions.ParseFromString(options).device_assignment
    function = compiled_function(program.name)
    return Partitioned(
        function,
        Host(function.callbacks),
        _UNUSED_DONORS.sub("", program.text, count=1),
        parameters,
        results,
        program.replicas,
        _device_ids(assignment)
        if assignment
        else list(range(program.replicas * program.partitions)),
        assignment.serialize() if assignment else b"",
        _with_config(program),
    )


def _ports(module: Any) -> tuple[list[Port], list[Port]]:
    main: Any = ir.SymbolTable(module.operation)["main"]
    stated = {key: main.attributes[key] for key in main.attributes}

    def ports(types: Any, key: str) -> list[Port]:
        kinds = ["device"] * len(types)
        for i, attributes in enumerate(stated.get(key, ())):
            if "mhlo.memory_kind" in attributes:
                kinds[i] = attributes["mhlo.memory_kind"].value
        return [
            Port(not isinstance(t, ir.ShapedType), k) for t, k in zip(types, kinds, strict=True)
        ]

    return ports(main.type.inputs, "arg_attrs"), ports(main.type.results, "res_attrs")


def _device_ids(assignment: Any) -> list[int]:
    """Replica by replica, from the ComputationDevices of a DeviceAssignmentProto."""
    partitions = [
        list(_varints(io.BytesIO(packed)))
        for computation in _fields(assignment.serialize(), 3)
        for packed in _fields(computation, 1)
    ]
    return [device for replica in zip(*partitions, strict=True) for device in replica]


def _with_config(program: DeviceProgram) -> bytes:
    """An HloModuleProtoWithConfig."""
    program_shape = next(_fields(program.proto, 4))
    renamed = program.proto + _field(1, program.name.encode())  # The last of a field wins.
    config = _field(1, program_shape) + _field(4, program.replicas) + _field(5, program.partitions)
    return _field(1, renamed) + _field(2, config)


# jaxlib has no classes for these messages. This is as much of protobuf as they need.


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varints(stream: io.BytesIO) -> Iterator[int]:
    value = shift = 0
    while byte := stream.read(1):
        value |= (byte[0] & 127) << shift
        shift += 7
        if byte[0] < 128:
            yield value
            value = shift = 0


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    """The payloads of one field, in a message that has only varints and payloads."""
    stream = io.BytesIO(message)
    numbers = _varints(stream)
    for tag, value in zip(numbers, numbers, strict=True):
        if tag & 7 == 2:
            payload = stream.read(value)
            if tag >> 3 == number:
                yield payload
