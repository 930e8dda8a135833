"""From JAX functions to HLO text, with no more devices than the one that JAX has."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from jax.extend import backend, source_info_util
from jax.sharding import AbstractMesh, PartitionSpec
from jaxlib import xla_client

from ._inputs import Dim
from ._native import Error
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


def _lower(traced: Any) -> Any:
    """As a TPU would get it: for the CPU, linear algebra becomes calls into LAPACK."""
    try:
        return traced.lower(lowering_platforms=("tpu",))
    except ValueError:  # A callback, such as jax.debug.print, needs a backend that is here.
        return traced.lower(lowering_platforms=("cpu",))


def _text(lowered: Any) -> str:
    return str(lowered.as_text(dialect="hlo", debug_info=True))


def unbound_axis(error: NameError) -> str | None:
    """The name that a collective asked for, if that is what failed."""
    found = re.search(r"unbound axis name: (.+?)(?:\. |\.?$)", str(error), re.MULTILINE)
    return found[1] if found else None


def hlo_text(traced: Any) -> str:
    return _text(_lower(traced))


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
    lowered = _lower(traced)
    devices = lowered.compiler_ir().operation.attributes["mhlo.num_partitions"].value
    return _text(lowered) if devices == 1 else _partitioned(traced, devices)


def _partitioned(traced: Any, devices: int) -> str:
    """The CPU's finished program has lost bf16 and remat, which the partitioner's dump keeps."""
    lowered = traced.lower(lowering_platforms=("cpu",))
    with tempfile.TemporaryDirectory() as folder:
        flags: dict[str, Any] = {
            "xla_dump_to": folder,
            "xla_dump_hlo_pass_re": "spmd-partitioning",
            "xla_backend_optimization_level": 0,
        }
        options = backend.get_compile_options(1, devices, env_options_overrides=flags)
        client: Any = xla_client.make_cpu_client(num_devices=devices)
        targets = xla_client.DeviceList(tuple(client.devices()))
        client.compile_and_load(lowered.as_text(debug_info=True), targets, options)
        dumps = sorted(Path(folder).glob("*after_spmd-partitioning*.txt"))
        if not dumps:
            raise Error("XLA wrote no dump of the partitioned program")
        return dumps[-1].read_text(encoding="utf-8")
