"""Markers that say how an argument is dealt to the replicas and padded.

They may stand anywhere in a function's arguments. An unmarked array is the same on all replicas.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

PadTo: TypeAlias = int | Literal["max", "power_of_two", "none"] | Mapping[str, int | Sequence[int]]
"""As in a scenario: 128, "max", "power_of_two", {"multiple_of": 128} or {"buckets": [64, 256]}."""


@dataclass(frozen=True, eq=False)
class Dim:
    """A ragged dimension. Inputs that share one must agree on its size."""

    pad_to: PadTo | None = None
    """By default there is one padded size, which holds every step."""
    _: KW_ONLY
    per_row: Any = None
    """The length of each row: a vector that is split like the rows, a PerReplica or a PerStep."""
    sizes: Any = None
    """Where no data gives them: one size for each replica, or one such list for each step."""
    batch: int | None = None
    """The rows that a step takes, over all replicas. By default it takes them all."""
    name: str | None = None
    side: Literal["right", "left"] = "right"
    """Where the padding goes."""
    mask: Any = field(default=None, repr=False)
    """For data that is padded already, not 0 where it is real; given like `per_row`. See Batch."""
    segments: Any = field(default=None, repr=False)
    """The same for packed rows: the id of each position's document."""


Shapes: TypeAlias = Mapping[str, Sequence[Dim | None] | None]
"""By a result's name: the dimension that cuts each axis, or None for no cut at all."""


Carry: TypeAlias = int | Mapping[int, int]
"""How many leading results are the next step's leading arguments, or the result by argument."""


class Marker:
    """The base of all markers."""

    def _expect(self, is_right: bool, what: str, given: Any) -> None:
        if not is_right:
            raise TypeError(f"{type(self).__name__} takes {what}, not {given!r}")

    def _expect_dims(self, dims: Any) -> None:
        is_right = isinstance(dims, Mapping) and all(isinstance(d, Dim) for d in dims.values())
        self._expect(is_right, "its ragged axes as {axis: Dim}", dims)


@dataclass(frozen=True, eq=False)
class Data(Marker):
    """A marker that holds arrays."""

    _: KW_ONLY
    pad_value: float = field(default=0, repr=False)
    trust_padding: bool = field(default=False, repr=False)
    """`check` leaves this padding as it is, as labels of -100 need."""


@dataclass(frozen=True, eq=False)
class Split(Data):
    """Each array of the pytree `data` is dealt to the replicas along axis 0, in order."""

    data: Any
    rows: Dim | None = None

    def __post_init__(self) -> None:
        self._expect(isinstance(self.rows, Dim | None), "a Dim as its rows", self.rows)


@dataclass(frozen=True, eq=False)
class Ragged(Data):
    """Like Split, with further ragged axes: `Ragged(tokens, {1: Dim(per_row=lengths)})`."""

    data: Any
    dims: Mapping[int, Dim]

    def __post_init__(self) -> None:
        self._expect_dims(self.dims)


@dataclass(frozen=True, eq=False)
class PerReplica(Data):
    """One pytree for each replica. Axes whose sizes differ are ragged even if `dims` omits them."""

    arrays: Sequence[Any]
    dims: Mapping[int, Dim] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self._expect_dims(self.dims)


@dataclass(frozen=True, eq=False)
class PerStep(Data):
    """One entry for each step, in rotation: a pytree for all replicas, or a PerReplica."""

    entries: Iterable[Any]
    dims: Mapping[int, Dim] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "entries", list(self.entries))  # A loader may run only once.
        self._expect_dims(self.dims)


class Mask(Marker):
    """1 in the real part of a shape and 0 in its padding. `Mask(words)` has the rows in front."""

    def __init__(self, *shape: Dim | int, dtype: DTypeLike = bool) -> None:
        for axis in shape:
            self._expect(isinstance(axis, Dim | Integral), "a Dim or an int for each axis", axis)
        self.shape = shape
        self.dtype = dtype


@dataclass(frozen=True, eq=False)
class SizeOf(Marker):
    """The real size as an int32 scalar, or for a per-row dimension the vector of lengths."""

    dim: Dim

    def __post_init__(self) -> None:
        self._expect(isinstance(self.dim, Dim), "a Dim", self.dim)


@dataclass(frozen=True, eq=False)
class Key(Marker):
    """Random bits that are not a JAX key. Dropout draws by shape, so `check` must know of them."""

    data: Any
