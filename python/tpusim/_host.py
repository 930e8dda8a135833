"""The Python functions that a running program calls."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import Array, from_native

if TYPE_CHECKING:
    from ._native import Lent


@dataclass(frozen=True)
class Callback:
    function: Callable[..., Sequence[Any]]
    dtypes: tuple[np.dtype[Any], ...]
    """Of its operands. `check` also runs a program in wider types."""

    def __call__(self, *operands: Array) -> Sequence[Any]:
        typed = zip(operands, self.dtypes, strict=True)
        return self.function(*(array.astype(dtype, copy=False) for array, dtype in typed))


class Host:
    """What the engine calls, with a callback's number, its operands and its results' types."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self._callbacks = callbacks

    def __call__(self, index: int, operands: list["Lent"], dtypes: list[str]) -> list[Array]:
        results = self._call(index, [from_native(lent) for lent in operands], bool(dtypes))
        # The copy is for a callback that fills one buffer again and again.
        return [np.array(*pair, order="C") for pair in zip(results, dtypes, strict=True)]

    def _call(self, index: int, operands: list[Array], has_results: bool) -> Sequence[Any]:
        return self._callbacks[index](*operands)


class CheckHost(Host):
    """For the many trials of `check`: calls only what gives results, once for equal operands."""

    _MAX_BYTES = 256 << 20

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        super().__init__(callbacks)
        self._known: dict[Any, list[Array]] = {}
        self._bytes = 0

    def _call(self, index: int, operands: list[Array], has_results: bool) -> Sequence[Any]:
        if not has_results:
            return ()
        typed = map(np.asarray, operands, self._callbacks[index].dtypes)
        key = index, *((a.shape, hashlib.sha256(a.tobytes()).digest()) for a in typed)
        if (results := self._known.get(key)) is None:
            results = [np.array(result) for result in super()._call(index, operands, True)]
            self._bytes += sum(result.nbytes + 256 for result in results)
            if self._bytes > self._MAX_BYTES:
                self._known, self._bytes = {}, 0
            self._known[key] = results
        return results
