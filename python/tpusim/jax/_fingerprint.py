"""A digest of a function and of everything that it can read: closures, globals and attributes.

`jax.jit` knows a function by its identity, so it does not notice that `scale` has changed:

    f = lambda x: x * scale

Here the two have different digests. A function that reaches something whose state cannot be read
has none, and is traced again.
"""

import hashlib
import pickle
import sys
import types
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import jax

# Their globals and classes are taken not to change.
_LIBRARIES = sys.stdlib_module_names | {
    *("jax", "jaxlib", "numpy", "ml_dtypes", "scipy", "flax", "optax", "equinox", "haiku", "tpusim")
}
_UNCHANGING = (
    jax.Array,
    jax.Device,
    types.CodeType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)
_JITTED: Any = type(jax.jit(abs))


@dataclass(frozen=True)
class Fingerprint:
    digest: bytes
    pinned: list[Any] = field(compare=False)
    """The objects that count by their address, which no other may take."""


def fingerprint(value: Any) -> Fingerprint | None:
    digest = hashlib.sha256()
    reader = _Reader(types.SimpleNamespace(write=digest.update), protocol=5)
    reader.pinned = []
    try:
        reader.dump(value)
    except Exception:  # Whatever an object's own __reduce__ raises.
        return None
    return Fingerprint(digest.digest(), reader.pinned)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _is_library_class(value: Any) -> bool:
    return isinstance(value, type) and _is_library(value.__module__) and "<" not in repr(value)[1:]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _readable(value: Any, names: list[str], outer: tuple[Any, ...] = ()) -> Any:
    """`value`, or of a module the attributes that code with these names can reach."""
    if not isinstance(value, types.ModuleType):
        return value
    if value in outer:
        return value.__name__
    found = vars(value)
    read = [name for name in names if name in found]
    if not _is_library(value.__name__):  # A module of settings may be handed to other code.
        read += [name for name in found if _is_setting(name, found[name])]
    return value.__name__, {name: _readable(found[name], names, (*outer, value)) for name in read}


def _is_setting(name: str, value: Any) -> bool:
    return not (name.startswith("__") or callable(value) or isinstance(value, types.ModuleType))


def _function_state(function: types.FunctionType) -> Any:
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != types.CellType()]
    own = function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
    if _is_library(function.__globals__.get("__name__")):
        return own, cells
    names = list(dict.fromkeys(_names(function.__code__)))
    scope = function.__globals__
    if "globals" in names or "eval" in names:
        raise pickle.PicklingError("it may read any global")
    imported = [sys.modules[name] for name in names if name in sys.modules and name not in scope]
    read = [*cells, *(scope.get(name) for name in names), *imported]
    return own, [_readable(value, names) for value in read]


def _state(value: Any) -> Any:
    """For what pickle would only name, or would refuse. None leaves `value` to pickle."""
    match value:
        case types.FunctionType():
            return _function_state(value)
        case type():
            return value.__bases__, {k: v for k, v in vars(value).items() if k != "_abc_impl"}
        case types.MethodType():
            return value.__func__, value.__self__
        case types.ModuleType() if _is_library(value.__name__):
            return value.__name__
        case types.MappingProxyType():
            return [dict(value)]
        case property():
            return value.fget, value.fset
        case staticmethod() | classmethod():
            return [value.__func__]
        case weakref.ref():
            return [value()]
    if isinstance(value, _JITTED):
        return value._fun, value._jit_info
    if callable(value) and hasattr(value, "cache_clear"):  # functools.cache
        return [value.__wrapped__]
    return None


class _Reader(pickle.Pickler):
    """What it writes is only hashed, so it need not load."""

    pinned: list[Any]

    def persistent_id(self, value: Any) -> int | None:
        if not (isinstance(value, _UNCHANGING) or _is_library_class(value)):
            return None
        self.pinned.append(value)
        return id(value)

    def reducer_override(self, value: Any) -> Any:
        state = _state(value)
        return NotImplemented if state is None else (object, (), state)
