"""A TPU pod on a laptop, for ragged workloads. JAX is imported only to lower a function."""

from ._batch import Batch
from ._commands import buckets, check, estimate, run
from ._inputs import Dim, Key, Mask, PerReplica, PerStep, Ragged, SizeOf, Split
from ._native import Deadlock, Error
from ._pad import Padded, pad
from ._results import Buckets, Check, Estimate, Finding, Run

__all__ = [
    "Batch",
    "Buckets",
    "Check",
    "Deadlock",
    "Dim",
    "Error",
    "Estimate",
    "Finding",
    "Key",
    "Mask",
    "Padded",
    "PerReplica",
    "PerStep",
    "Ragged",
    "Run",
    "SizeOf",
    "Split",
    "buckets",
    "check",
    "estimate",
    "pad",
    "run",
]
