import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, dense, from_native, to_native
from ._inputs import PadTo
from ._job import plain


class Padded(NamedTuple):
    data: Array
    """The arrays, padded and stacked along a new axis 0."""
    sizes: Array
    """`sizes[i]` is the real shape of array i."""


def pad(
    arrays: Iterable[ArrayLike],
    pad_to: PadTo = "max",
    *,
    axis: int = 0,
    pad_value: float = 0,
    others: Mapping[int, PadTo] | None = None,
) -> Padded:
    """Pads arrays at the high end as the padder does, and stacks them.

    `axis` is padded by `pad_to`, the axes in `others` by their own policies, and any further
    axis in which the arrays differ to its largest size. A padded size is never below 2.
    """
    parts = [dense(array) for array in arrays]
    if not parts:
        raise _native.Error("there are no arrays to pad")
    # An empty list has no type or rank of its own.
    dtypes = {part.dtype for part in parts}
    if len(dtypes) > 1:
        dtype = np.result_type(*([part.dtype for part in parts if part.size] or dtypes))
        parts = [part.astype(dtype, copy=False) for part in parts]
    model = max(parts, key=lambda part: part.ndim)
    rank, dtype = model.ndim, model.dtype
    if rank > 1:
        parts = [
            part.reshape(0, *model.shape[1:]) if part.shape == (0,) else part for part in parts
        ]
    policies = {}
    for index, policy in {axis: pad_to, **(others or {})}.items():
        if not -rank <= index < rank:
            raise _native.Error(f"arrays of rank {rank} have no axis {index}")
        policies[index % rank] = json.dumps(policy, default=plain)
    try:
        with np.errstate(over="raise"):
            value = np.array(pad_value, dtype)
    except (ArithmeticError, ValueError) as error:
        raise _native.Error(f"{dtype} cannot hold the pad_value {pad_value}") from error
    if dtype.kind in "biu" and value != pad_value:
        raise _native.Error(f"{dtype} cannot hold the pad_value {pad_value}")
    data, sizes = _native.pad(parts, to_native(value), policies)
    return Padded(from_native(data, writeable=True), from_native(sizes, writeable=True))
