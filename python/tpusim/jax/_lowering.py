"""From a traced function to HLO text, with no more devices than the one that JAX has."""

import functools
import hashlib
import weakref
from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import config
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jaxlib import _jax

from .._arrays import Array
from .._host import Callback
from . import _callbacks, _pallas
from ._entry import Entry, tensor_type
from ._partitioner import count_partitions, device_program, unpartitioned_program

_RULES: Any = (*_callbacks.RULES, *_pallas.RULES)
_MAX_EMBEDDED_BYTES = 1 << 18  # A larger captured array is not worth printing and parsing.
_captured = weakref.WeakValueDictionary[str, Array]()


def install_rules() -> None:
    """Makes every lowering for a TPU in this process give callbacks and kernels that can run."""
    for primitive, rule in _RULES:
        mlir.register_lowering(primitive, rule, "tpu", cacheable=(primitive, rule) in _pallas.RULES)


def _lower(traced: Any, *, hoist: bool) -> Any:
    """As a TPU would get it: for the CPU, linear algebra becomes calls into LAPACK."""
    parameters = mlir.LoweringParameters(_RULES, hoist_constants_as_args=hoist)
    with config.embedded_constants_max_bytes(_MAX_EMBEDDED_BYTES):
        return traced.lower(lowering_platforms=("tpu",), _private_parameters=parameters)._lowering


def _may_be_input(constant: Any) -> bool:
    """`check` takes an infinite input for the cause of an infinite result, but a mask is none."""
    if jnp.issubdtype(constant.dtype, jax.dtypes.extended):
        return False
    return not jnp.issubdtype(constant.dtype, jnp.inexact) or bool(np.isfinite(constant).all())


def _capture(constant: Any) -> tuple[str, Array]:
    """Gives a digest and a copy, which is safe from later writes and shared by all lowerings."""
    array = np.array(constant, order="C")
    digest = hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()
    key = f"{array.dtype}{array.shape}{digest}"
    return key, _captured.setdefault(key, array)


@functools.lru_cache(maxsize=4)
def _to_hlo(module: bytes, is_manual: bool) -> str:
    return unpartitioned_program(module) if is_manual else device_program(module).text


class Lowering:
    """One function at one set of shapes."""

    def __init__(self, traced: Any, *, is_manual: bool = False, donated: Collection[int] = ()):
        lowered = _lower(traced, hoist=True)
        if not all(map(_may_be_input, lowered.const_args)):
            lowered = _lower(traced, hoist=False)
        self._is_manual = is_manual
        self._donated = donated
        self._hoisted = [_capture(constant) for constant in lowered.const_args]
        self._texts: dict[tuple[Any, ...], str] = {}
        module = lowered.stablehlo()
        self._bytecode = bytes(mlir.module_to_bytecode(module))
        if lowered.compile_args["shape_poly_state"].uses_dim_vars:  # It calls an export.
            self._bytecode = _jax.mlir.refine_polymorphic_shapes(self._bytecode, enable_shardy=True)
        self.constants = dict(self._hoisted)
        """The large arrays that the function captures, by their digests."""
        self.callbacks: list[Callback] = list(lowered.compile_args["host_callbacks"])
        self.partitions = 1 if is_manual else count_partitions(module)

    def text(self, constants: Mapping[str, Array], *, whole: bool) -> str:
        """The parameters are the arguments and then `constants`, which hold this one's own.

        If `whole`, they and the results are whole arrays on every device, and otherwise shards.
        """
        whole &= self.partitions > 1
        key = whole, *constants
        if key not in self._texts:
            self._texts = {k: text for k, text in self._texts.items() if k[0] != whole}
            self._texts[key] = self._convert(constants, whole)
        return self._texts[key]

    def _convert(self, constants: Mapping[str, Array], whole: bool) -> str:
        if not (constants or self._donated or whole):
            return _to_hlo(self._bytecode, self._is_manual)
        with mlir.make_ir_context(), ir.Location.unknown():
            module = ir.Module.parse(self._bytecode)
            entry = Entry(module)
            types = [tensor_type(array) for array in constants.values()]
            entry.move_last(types, [list(constants).index(k) for k, _ in self._hoisted])
            entry.donate(self._donated)
            if whole:
                entry.make_whole(self.partitions)
            edited = bytes(mlir.module_to_bytecode(module))
        return _to_hlo(edited, self._is_manual)
