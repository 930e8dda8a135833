"""What is kept of a function from one call to the next."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jax._src import config

from ._call import Call, Trace
from ._fingerprint import fingerprint

_MAX_FUNCTIONS = 8
_MAX_TRACES = 256


@dataclass
class Memo:
    traces: dict[Any, Trace] = field(default_factory=dict)
    refusals: dict[Any, Exception] = field(default_factory=dict)
    """Why the function cannot be traced at some shapes."""
    axis_name: str | None = None
    """The one that its collectives have asked for."""

    def is_worth_keeping(self) -> bool:
        """A callback is bound to the very objects of its own call, not to equal ones."""
        is_small = len(self.traces) + len(self.refusals) <= _MAX_TRACES
        return is_small and not any(trace.has_callbacks() for trace in self.traces.values())


_memos: dict[Any, Memo] = {}
_lock = threading.Lock()


@contextlib.contextmanager
def memo_of(call: Call) -> Iterator[Memo]:
    """Lends out the memo of an equal call, or a new one. It is dropped on an error."""
    with _lock:
        memo = _memos.pop((fingerprint(call), config.trace_context()), None) or Memo()
    yield memo
    # Tracing may have changed what the function reads, such as a count of its calls.
    if memo.is_worth_keeping() and (after := fingerprint(call)):
        with _lock:
            _memos[after, config.trace_context()] = memo
            if len(_memos) > _MAX_FUNCTIONS:
                del _memos[next(iter(_memos))]
