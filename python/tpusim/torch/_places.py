"""Where in a model an op comes from."""

import functools
import os
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import torch
from jax._src import source_info_util

from .._native import Error

Frames: TypeAlias = Iterable[tuple[types.FrameType, int]]
"""With their lines, the innermost first."""

_LIBRARIES = {"einops", "sympy", "torch", "tpusim", "transformers"}
_MODULE_CALL = torch.nn.Module._call_impl.__code__
_STUB = (lambda function: function()).__code__


@dataclass(frozen=True)
class Place:
    file: str = ""
    line: int = 0
    module: str = ""
    """Its path in the model, as "encoder.layer.0"."""

    @staticmethod
    def of(frames: Frames, paths: Mapping[int, str]) -> "Place":
        """The innermost line of a model's own code. `paths` has the modules by their ids."""
        module = layer = own = None
        for frame, line in frames:
            code = frame.f_code
            if code is _MODULE_CALL:
                module = paths.get(id(frame.f_locals["self"])) if module is None else module
            elif own is None and _is_model_code(code.co_filename, frame.f_globals.get("__name__")):
                own = code.co_filename, line
            elif layer is None and code.co_name in ("forward", "step"):
                layer = code.co_filename, line  # For a model that is all PyTorch's own layers.
            if own and module is not None:
                break
        return Place(*(own or layer or ("", 0)), module or "")

    def refusal(self, reason: str) -> Error:
        line = f"{self.file}:{self.line}: " if self.file else ""
        return Error(f"{line}in {self.module}: {reason}" if self.module else line + reason)

    def call(self, function: Callable[[], Any]) -> Any:
        """Makes JAX record this place for the ops that `function` emits."""
        if self.module:
            function = jax.named_scope(f"module:{self.module}")(function)
        return _stub(self.file, self.line)(function) if self.file else function()


@functools.cache
def _is_model_code(file: str, module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    if file.startswith("<eval_with_key>"):  # PyTorch has written it.
        return False
    if package in sys.stdlib_module_names:  # Unless a user's file is called like one of them.
        return not file.startswith((os.path.dirname(os.__file__), "<frozen"))
    return package not in _LIBRARIES or os.path.basename(file).startswith("modeling_")


@functools.cache
def _stub(file: str, line: int) -> Callable[[Callable[[], Any]], Any]:
    """JAX takes its lines from the Python stack, so this function claims to stand at one."""
    # Outside a virtual environment, packages lie in the standard library's folder, which JAX skips.
    if not source_info_util.is_user_filename(file):
        source_info_util.register_inclusion(file)
    return types.FunctionType(_STUB.replace(co_filename=file, co_firstlineno=line), {})
