"""Host callbacks in a program that is lowered for a TPU.

There they would be sends and receives that only a TPU's runtime can serve. Each is lowered as the
CPU's numbered custom call instead, and the rest of the program stays the TPU's.
"""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jax._src import callback, debugging

from .._host import Callback
from ._partitioner import cpu_client


def _on_host(cpu_rule: Callable[..., Any]) -> Callable[..., Any]:
    def rule(context: Any, *operands: Any, **parameters: Any) -> Any:
        callbacks = context.module_context.host_callbacks
        first = len(callbacks)
        module = context.module_context.replace(platforms=("cpu",), backend=cpu_client(1))
        on_cpu = context.replace(module_context=module)
        results = cpu_rule(on_cpu, *operands, **parameters)
        is_ordered = on_cpu.tokens_out is not None and bool(parameters.get("ordered", True))
        if on_cpu.tokens_out is not None:
            context.set_tokens_out(on_cpu.tokens_out)
        dtypes = tuple(aval.dtype for aval in context.avals_in)
        callbacks[first:] = [
            f
            if isinstance(f, Callback)
            else Callback(_off_thread(_without_token(f) if is_ordered else f), dtypes)
            for f in callbacks[first:]
        ]
        return results

    return rule


def _without_token(function: Callable[..., Any]) -> Callable[..., Any]:
    """The engine keeps callbacks in order by itself, and has no tokens."""
    return lambda *operands: function(None, *operands)[1:]


def _off_thread(function: Callable[..., Any]) -> Callable[..., Any]:
    """As on a TPU, a callback does not see the calling thread's settings, such as its mesh."""

    def call(*operands: Any) -> Any:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(function, *operands).result()

    return call


RULES = (
    (callback.pure_callback_p, _on_host(callback.pure_callback_lowering)),
    (callback.io_callback_p, _on_host(callback.io_callback_lowering)),
    (debugging.debug_callback_p, _on_host(debugging.debug_callback_lowering)),
    (debugging.debug_print_p, _on_host(debugging.debug_print_lowering_rule)),
)


def renumbered(hlo: str, first: int) -> str:
    """Makes a program's callbacks count from `first`, so that several programs can share a list."""
    pattern = r'(python_cpu_callback".*?index = )(\d+)'
    return (
        re.sub(pattern, lambda found: f"{found[1]}{int(found[2]) + first}", hlo) if first else hlo
    )
