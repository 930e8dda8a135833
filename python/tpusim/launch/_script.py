"""What only Python knows of the script: which function is being compiled, and where it is."""

import functools
import os
import sys
import sysconfig
import threading
from dataclasses import dataclass, field
from typing import Any

import jax
from jax._src.interpreters import pxla

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_LIBRARIES = tuple(sysconfig.get_path(key) + os.sep for key in ("stdlib", "purelib", "platlib"))

# JAX may compile on a thread of its own, so the function cannot be kept with the caller's.
_compile_lock = threading.RLock()
_compiling: list[Any] = []


@dataclass
class Argument:
    name: str
    dtype: str
    dims: list[int]
    sharding: str


@dataclass
class Function:
    name: str
    source: str = ""
    is_builtin: bool = False
    arguments: list[Argument] = field(default_factory=list)


@functools.cache
def watch_compilations() -> None:
    """PJRT is given a module, which has lost the function's name and its unused arguments."""
    compile_ = pxla.MeshComputation.compile

    @functools.wraps(compile_)
    def compile_watched(lowering: Any, *args: Any, **kwargs: Any) -> Any:
        with _compile_lock:
            _compiling.append(lowering)
            try:
                return compile_(lowering, *args, **kwargs)
            finally:
                _compiling.pop()

    pxla.MeshComputation.compile = compile_watched  # type: ignore[method-assign, assignment]


def compiled_function(module_name: str) -> Function:
    """The function that JAX is compiling, or only the name of a module that came another way."""
    for lowering in _compiling[-1:]:
        if lowering.stablehlo().operation.attributes["sym_name"].value == module_name:
            return _describe(lowering.compile_args)
    return Function(module_name)


def _describe(compile_args: dict[str, Any]) -> Function:
    avals, debug_info = compile_args["all_args_info"]
    name, _, source = debug_info.func_src_info.partition(" at ")
    # Constants that became parameters come first.
    kept = sorted(compile_args["kept_var_idx"], reverse=True)
    shardings = dict(zip(kept, reversed(compile_args["in_shardings"]), strict=False))
    names = debug_info.safe_arg_names(len(avals))
    arguments = [
        Argument(
            names[i] or f"args[{i}]",
            ("weak " if aval.weak_type else "") + aval.dtype.name,
            list(aval.shape),
            _placement(shardings.get(i)),
        )
        for i, aval in enumerate(avals)
        if isinstance(aval, jax.core.ShapedArray)
    ]
    return Function(name, source, source.startswith(_JAX_FOLDER), arguments)


def _placement(sharding: Any) -> str:
    if sharding is None:
        return "unused"
    if not isinstance(sharding, jax.sharding.Sharding):
        return "uncommitted"
    memory = "" if sharding.memory_kind in (None, "device") else f" in {sharding.memory_kind}"
    if isinstance(sharding, jax.sharding.NamedSharding):
        return f"{sharding.spec} on {dict(sharding.mesh.shape)}{memory}"
    if isinstance(sharding, jax.sharding.SingleDeviceSharding):
        return f"device {next(iter(sharding.device_set)).id}{memory}"
    return str(sharding)


def current_line() -> str:
    """The innermost line of the user's own code, or else of a library other than JAX."""
    fallback = ""
    frame = sys._getframe().f_back
    while frame:
        path = frame.f_code.co_filename
        if not path.startswith((*_LIBRARIES, _JAX_FOLDER, "<frozen")):
            return f"{path}:{frame.f_lineno}"
        if not fallback and "site-packages" in path and not path.startswith(_JAX_FOLDER):
            fallback = f"{path}:{frame.f_lineno}"
        frame = frame.f_back
    return fallback or "a thread of JAX's"
