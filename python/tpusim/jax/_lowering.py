"""From JAX functions to HLO text, with no more devices than the one that JAX has."""

import functools
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.extend import source_info_util
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, PartitionSpec

from .._inputs import Dim
from ._partitioner import device_program, manual_program
from ._signature import Signature, is_typed_key

_LIBRARIES = ("tpusim", "flax", "optax", "equinox", "haiku")
_hidden: set[str] = set()


def _hide_library_frames() -> None:
    """A finding should name the user's line that calls a layer, not a line inside the layer."""
    for name in _LIBRARIES:
        path = getattr(sys.modules.get(name), "__file__", None)
        if path and name not in _hidden:
            _hidden.add(name)
            source_info_util.register_exclusion(os.path.dirname(path) + os.sep)


def _trace(jitted: Any, arguments: Sequence[Any]) -> Any:
    _hide_library_frames()
    return jitted.trace(*arguments)


def _lower(traced: Any) -> bytes:
    """As a TPU would get it: for the CPU, linear algebra becomes calls into LAPACK."""
    lower = functools.partial(
        traced.lower, _private_parameters=mlir.LoweringParameters(hoist_constants_as_args=False)
    )
    try:
        lowered = lower(lowering_platforms=("tpu",))
    except ValueError:  # A callback, such as jax.debug.print, needs a backend that is here.
        lowered = lower(lowering_platforms=("cpu",))
    return bytes(mlir.module_to_bytecode(lowered.compiler_ir()))


def unbound_axis(error: NameError) -> str | None:
    """The name that a collective asked for, if that is what failed."""
    found = re.search(r"unbound axis name: (.+?)(?:\. |\.?$)", str(error), re.MULTILINE)
    return found[1] if found else None


def hlo_text(traced: Any) -> str:
    return manual_program(_lower(traced))


def trace_replica(
    function: Callable[..., Any],
    signature: Signature,
    bounds: Mapping[Dim, int],
    mesh: AbstractMesh,
) -> Any:
    """What one replica runs. Collectives mean what they do under `jax.pmap`."""

    def bits(leaf: Any) -> Any:
        return jax.random.key_data(leaf) if is_typed_key(leaf) else leaf

    def replica(*leaves: jax.Array) -> Any:
        return jax.tree.map(bits, function(*signature.unflatten(leaves)))

    # tpusim gives each replica its own data, so the specs only have to leave the shapes alone.
    whole = PartitionSpec()
    mapped = jax.shard_map(replica, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    return _trace(jax.jit(mapped, keep_unused=True), signature.specs(bounds))


def lower_device(function: Callable[..., Any], arguments: Sequence[Any]) -> str:
    """One device's part of a jitted function, with its own shardings and donations."""
    traced = _trace(function if hasattr(function, "trace") else jax.jit(function), arguments)
    return device_program(_lower(traced)).text
