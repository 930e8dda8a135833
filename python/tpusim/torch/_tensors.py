"""Tensors to and from NumPy arrays."""

import functools
from typing import Any

import jax
import numpy as np
import torch

from .._arrays import Array
from .._native import Error

_INTEGERS = {1: torch.uint8, 2: torch.int16}  # They carry the types that NumPy lacks.


@functools.cache
def numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    try:
        return np.dtype(str(dtype).removeprefix("torch."))
    except TypeError as error:
        raise Error(f"tpusim has no type like {dtype}") from error


@functools.cache
def torch_type(dtype: np.dtype[Any]) -> torch.dtype:
    found: torch.dtype = getattr(torch, dtype.name)
    return found


def _is_native(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__module__ == "numpy"


def spec_of(tensor: torch.Tensor) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(tuple(tensor.shape), numpy_type(tensor.dtype))


def to_array(tensor: torch.Tensor) -> Array | jax.ShapeDtypeStruct:
    """It shares the memory of a tensor on the CPU. One on the meta device gives its shape."""
    if tensor.is_meta:
        return spec_of(tensor)
    dtype = numpy_type(tensor.dtype)
    bits = tensor if _is_native(dtype) else tensor.detach().view(_INTEGERS[dtype.itemsize])
    return bits.numpy(force=True).view(dtype)


def to_tensor(array: Array) -> torch.Tensor:
    """A copy, since a result may share its memory with a weight and a tensor is never read-only."""
    carrier = array.dtype if _is_native(array.dtype) else numpy_type(_INTEGERS[array.itemsize])
    return torch.from_numpy(np.array(array).view(carrier)).view(torch_type(array.dtype))
