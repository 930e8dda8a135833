"""What only Python knows of the script: which function is being compiled, and where it is."""

import contextvars
import functools
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import jax
from jax import api_util
from jax._src import traceback_util
from jax._src.interpreters import pxla

traceback_util.register_exclusion(__file__)

_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_PMAP_FILE = os.path.join(_JAX_FOLDER, "_src", "pmap.py")
_PACKAGES = tuple(sysconfig.get_path(key) + os.sep for key in ("purelib", "platlib"))
_PLUMBING = (*(sysconfig.get_path(key) + os.sep for key in ("stdlib", "scripts")), "<frozen")

# JAX may compile on a thread of its own, so the function cannot be kept with the caller's.
_compile_lock = threading.RLock()
_compiling: list[tuple[Any, Any]] = []
_pmap_info = contextvars.ContextVar[Callable[[], Any] | None]("pmap_info", default=None)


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
    callbacks: list[Any] = field(default_factory=list)


def watch_compilations() -> None:
    """PJRT is given a module, which has lost the function's name and its unused arguments."""
    compile_ = pxla.MeshComputation.compile

    @functools.wraps(compile_)
    def compile_watched(lowering: Any, *args: Any, **kwargs: Any) -> Any:
        with _compile_lock:
            _compiling.append((lowering, _pmap_info.get()))
            try:
                return compile_(lowering, *args, **kwargs)
            finally:
                _compiling.pop()

    pxla.MeshComputation.compile = compile_watched  # type: ignore[method-assign, assignment]


def watch_pmap() -> None:
    """JAX jits a wrapper of its own in place of the function, with the arguments flattened."""
    pmap = jax.pmap

    @functools.wraps(pmap)
    def pmap_watched(fun: Any, *args: Any, **options: Any) -> Any:
        mapped = pmap(fun, *args, **options)
        static = options.get("static_broadcasted_argnums", ())
        static = tuple(static) if isinstance(static, Iterable) else (static,)

        @functools.wraps(mapped)
        def call(*args: Any, **kwargs: Any) -> Any:
            token = _pmap_info.set(
                lambda: api_util.debug_info("pmap", fun, args, kwargs, static_argnums=static)
            )
            try:
                return mapped(*args, **kwargs)
            finally:
                _pmap_info.reset(token)

        call.__wrapped__ = fun
        return call

    jax.pmap = pmap_watched


def compiled_function(module_name: str) -> Function:
    """The function that JAX is compiling, or only the name of a module that came another way."""
    for lowering, pmap_info in _compiling[-1:]:
        if lowering.stablehlo().operation.attributes["sym_name"].value == module_name:
            return _describe(lowering.compile_args, pmap_info)
    return Function(module_name)


def _describe(compile_args: dict[str, Any], pmap_info: Callable[[], Any] | None) -> Function:
    avals, debug_info = compile_args["all_args_info"]
    if pmap_info and _PMAP_FILE in debug_info.func_src_info:
        debug_info = pmap_info()
    name, _, source = debug_info.func_src_info.partition(" at ")
    # Constants that became parameters come first.
    kept = sorted(compile_args["kept_var_idx"], reverse=True)
    shardings = dict(zip(kept, reversed(compile_args["in_shardings"]), strict=False))
    # A pmap under a transformation has other arguments than its function.
    names = debug_info.arg_names if len(debug_info.arg_names or ()) == len(avals) else None
    arguments = [
        Argument(
            (names and names[i]) or f"args[{i}]",
            ("weak " if aval.weak_type else "") + aval.dtype.name,
            list(aval.shape),
            _placement(shardings.get(i)),
        )
        for i, aval in enumerate(avals)
        if isinstance(aval, jax.core.ShapedArray)
    ]
    return Function(
        name, source, source.startswith(_JAX_FOLDER), arguments, compile_args["host_callbacks"]
    )


def _placement(sharding: Any) -> str:
    if sharding is None:
        return "unused"
    if not isinstance(sharding, jax.sharding.Sharding):
        return "uncommitted"
    memory = "" if sharding.memory_kind in (None, "device") else f" in {sharding.memory_kind}"
    if isinstance(sharding, jax.sharding.NamedSharding):
        return f"{sharding.spec} on {dict(sharding.mesh.shape)}{memory}"
    devices: set[Any] = sharding.device_set
    if len(devices) == 1:
        return f"device {next(iter(devices)).id}{memory}"
    return str(sharding)


def current_line() -> str:
    """The innermost line of the user's own code, or else of a package other than JAX."""
    in_package = ""
    for frame, number in traceback.walk_stack(sys._getframe()):
        path = frame.f_code.co_filename
        if path.startswith(_JAX_FOLDER) or path == __file__:
            continue
        if path.startswith(_PACKAGES):
            in_package = in_package or f"{path}:{number}"
        elif not path.startswith(_PLUMBING):
            return f"{path}:{number}"
    return in_package
