"""A batch that a loader has padded or packed, and the markers that it stands for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array
from ._inputs import Dim, Marker, PerStep, Split
from ._native import Error

Names: TypeAlias = str | Sequence[str] | Mapping[str, Sequence[str]]
"""One entry's name, several, or for each of them the other entries that it marks."""

_MARKING_WORDS = frozenset(["mask", "masks", "segment", "segments", "segmentation", "weights"])


@dataclass(frozen=True, eq=False)
class Batch(Marker):
    """A mapping of arrays as a loader made it. The function gets it as it is, as a dict.

    Entries whose leading shape is that of a mask are padded like it, and the rows are dealt to the
    replicas. `PerStep(batches)` gives one to each step.
    """

    data: Mapping[str, Any]
    _: KW_ONLY
    mask: Names = ()
    """The entry that is not 0 where the data is real. It may be the token ids themselves."""
    segments: Names = ()
    """The same for packed rows: equal ids in a row are one document, and 0 is padding."""
    trust_padding: Collection[str] = ()
    """Entries whose padding the function is meant to read, besides masks and negative labels."""
    pad_values: Mapping[str, float] = field(default_factory=dict)
    """By entry, what further padding holds. By default it is what the entry's own padding holds."""

    def __post_init__(self) -> None:
        self._expect(isinstance(self.data, Mapping), "a mapping of arrays", type(self.data))
        if isinstance(self.trust_padding, str):
            object.__setattr__(self, "trust_padding", [self.trust_padding])
        marked = _marked(self.mask) | _marked(self.segments)
        if not marked:
            raise TypeError(f"Batch needs mask= or segments=, one of {list(self.data)}")
        others = [name for names in marked.values() for name in names]
        for name in [*marked, *others, *self.trust_padding, *self.pad_values]:
            if name not in self.data:
                raise Error(f"the batch has no entry {name!r}; it has {list(self.data)}")


def markers(batches: Sequence[Batch]) -> dict[str, Any]:
    """One marker for each entry. The batches are those of successive steps."""
    first = batches[0]
    for step, batch in enumerate(batches):
        is_alike = isinstance(batch, Batch) and set(batch.data) == set(first.data)
        if not is_alike or (batch.mask, batch.segments) != (first.mask, first.segments):
            raise Error(f"step {step} is not a Batch with the entries and masks of step 0")
    layout = _Layout(first, {name: [b.data[name] for b in batches] for name in first.data})
    return {name: layout.marker(name) for name in first.data}


def _marked(names: Names) -> dict[str, Sequence[str]]:
    if isinstance(names, Mapping):
        return {key: [own] if isinstance(own, str) else own for key, own in names.items()}
    return {name: [] for name in ([names] if isinstance(names, str) else names)}


def _words(name: Any) -> set[str]:
    return set(re.findall("[a-z]+", str(name).lower()))


def is_marking(name: Any) -> bool:
    """Whether an entry is called a mask or the like, whose padding is there to be read."""
    return bool(_words(name) & _MARKING_WORDS)


def _has_values(entry: Any) -> bool:
    """A ShapeDtypeStruct, which will do for `estimate`, has none."""
    return hasattr(entry, "__array__") or not hasattr(entry, "shape")


def _is_left(real: Sequence[Array]) -> bool:
    """Whether rows begin with padding, and none ends with it."""
    rows = [row for one in real for row in one.reshape(-1, one.shape[-1]) if row.any()]
    return all(row[-1] for row in rows) and not all(row[0] for row in rows)


@dataclass(eq=False)
class _Mask:
    name: str
    real: list[Array]
    """By step."""
    dim: Dim
    has_rows: bool

    def fits(self, entries: Sequence[Any]) -> bool:
        pairs = zip(entries, self.real, strict=True)
        return all(np.shape(entry)[: real.ndim] == real.shape for entry, real in pairs)

    def padding_of(self, entries: Sequence[Any]) -> Array:
        pairs = zip(entries, self.real, strict=True)
        parts = [np.asarray(entry)[~real].ravel() for entry, real in pairs if _has_values(entry)]
        return np.concatenate(parts or [np.zeros(0)])


class _Layout:
    """Which mask each entry follows. An entry is a list with an array for each step."""

    def __init__(self, batch: Batch, entries: dict[str, list[Any]]) -> None:
        self._batch = batch
        self._entries = entries
        self._marked = _marked(batch.segments) | _marked(batch.mask)
        real = {name: self._real(name) for name in self._marked}
        tables = [steps for steps in real.values() if steps[0].ndim > 1]
        # Vectors alone, such as the masks of a graph's nodes and edges, have no rows in common.
        leading = tables or (list(real.values()) if len(real) == 1 else [])
        self._row_counts = [len(one) for one in leading[0]] if leading else None
        self._masks: dict[str, _Mask] = {}
        for name, steps in real.items():
            twins = (m for m in self._masks.values() if all(map(np.array_equal, m.real, steps)))
            self._masks[name] = next(twins, None) or self._mask(name, steps)
        self._rows = self._row_mask()

    def marker(self, name: str) -> Any:
        entries = self._entries[name]
        mask = self._mask_of(name) or (self._rows if self._has_rows(entries) else None)
        if mask is None:
            return entries[0] if len(entries) == 1 else PerStep(entries)
        axis = mask.real[0].ndim - 1
        dims = {0: self._rows.dim} if self._rows and mask.has_rows else {}
        dims[axis] = mask.dim
        if is_marking(name) and axis > 0:  # A mask of pairs has the positions twice.
            sizes = np.shape(entries[0])
            dims |= {i: mask.dim for i in range(axis, len(sizes)) if sizes[i] == sizes[axis]}
        pad_value = self._pad_value(name, mask)
        is_integer = np.dtype(getattr(entries[0], "dtype", float)).kind in "bi"
        is_trusted = (
            name in self._marked
            or name in self._batch.trust_padding
            or is_marking(name)
            or (is_integer and pad_value < 0)
            or self._repeats(entries, mask)
        )
        sources = list(map(Split, entries)) if mask.has_rows else entries
        return PerStep(sources, dims, pad_value=pad_value, trust_padding=is_trusted)

    def _real(self, name: str) -> list[Array]:
        if not all(_has_values(one) and np.ndim(one) > 0 for one in self._entries[name]):
            raise Error(f"the mask {name!r} must be an array with values")
        if any(np.size(one) == 0 for one in self._entries[name]):
            raise Error(f"the mask {name!r} is empty; a batch needs a row and a position")
        return [np.asarray(one) != 0 for one in self._entries[name]]

    def _has_rows(self, entries: Sequence[Any]) -> bool:
        counts = [np.shape(one)[0] if np.shape(one) else None for one in entries]
        return counts == self._row_counts

    def _mask(self, name: str, real: list[Array], dim_name: str = "") -> _Mask:
        has_rows = self._has_rows(real)
        is_packed = name in _marked(self._batch.segments)
        values = [np.asarray(one) for one in self._entries[name]] if is_packed else real
        source = PerStep(list(map(Split, values)) if has_rows else values)
        dim = Dim(
            "none",
            side="left" if real[0].ndim > 1 and _is_left(real) else "right",
            mask=None if is_packed else source,
            segments=source if is_packed else None,
            name=dim_name or name,
        )
        return _Mask(name, real, dim, has_rows)

    def _row_mask(self) -> _Mask | None:
        """A row with no real position and no other data only fills the batch up."""
        masks = [mask for mask in self._masks.values() if mask.has_rows]
        if stated := [mask for mask in masks if mask.real[0].ndim == 1]:
            return stated[0]
        if not masks:
            return None
        by_row = [
            entries
            for entries in self._entries.values()
            if self._has_rows(entries) and not any(mask.fits(entries) for mask in masks)
        ]
        real = []
        for step, count in enumerate(self._row_counts or ()):
            signs = [mask.real[step] for mask in masks]
            signs += [np.asarray(own[step]) > 0 for own in by_row if _has_values(own[step])]
            real.append(np.any([sign.reshape(count, -1).any(1) for sign in signs], axis=0))
        if all(one.all() for one in real):
            return _Mask("", real, Dim("none", name="rows"), has_rows=True)
        return self._mask("", real, "rows")

    def _mask_of(self, name: str) -> _Mask | None:
        entries = self._entries[name]
        for key, names in self._marked.items():
            if name == key or name in names:
                if not self._masks[key].fits(entries):
                    raise Error(f"the shape of {name!r} does not begin with that of {key!r}")
                return self._masks[key]
        fitting = [mask for mask in dict.fromkeys(self._masks.values()) if mask.fits(entries)]
        rank = max((mask.real[0].ndim for mask in fitting), default=0)
        fitting = [mask for mask in fitting if mask.real[0].ndim == rank]
        return self._choose(name, fitting) if len(fitting) > 1 else next(iter(fitting), None)

    def _choose(self, name: str, masks: list[_Mask]) -> _Mask:
        """Among masks of one shape: the one that the entry is named after, or is blank under."""
        common = set.intersection(*(_words(mask.name) for mask in masks))
        named = [mask for mask in masks if (_words(mask.name) - common) & _words(name)]
        if len(named) == 1:
            return named[0]
        paddings = {mask: mask.padding_of(self._entries[name]) for mask in masks}
        blank = [mask for mask in masks if (paddings[mask] == paddings[mask][:1]).all()]
        if not blank:
            raise Error(
                f"{name!r} has the shape of {[mask.name for mask in masks]}; say which marks it, "
                f"as in mask={{{masks[0].name!r}: [{name!r}], {masks[1].name!r}: []}}"
            )
        return max(blank, key=lambda mask: paddings[mask].size)

    def _pad_value(self, name: str, mask: _Mask) -> Any:
        if name in self._batch.pad_values:
            return self._batch.pad_values[name]
        padding = mask.padding_of(self._entries[name])
        return padding[-1].item() if padding.size else 0

    @staticmethod
    def _repeats(entries: Sequence[Any], mask: _Mask) -> bool:
        """Whether an entry is another mask of the same padding, whatever it is called."""
        if not all(map(_has_values, entries)) or np.shape(entries[0]) != mask.real[0].shape:
            return False
        is_binary = all(np.isin(one, (0, 1)).all() for one in entries)
        return is_binary and len(np.unique(mask.padding_of(entries))) == 1
