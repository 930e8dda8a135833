"""What a module returns, as plain containers that JAX knows, and back."""

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from .._inputs import PerReplica
from .._native import Error
from ._tensors import to_tensor

_NUMBERS = (int, float, complex, np.number, torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclasses.dataclass(frozen=True)
class Form:
    """A value less its tensors."""

    kind: Any
    parts: dict[Any, "Form"] = dataclasses.field(default_factory=dict)
    text: str | None = None

    def fill(self, plain: Any) -> Any:
        """The value again, from plain containers of arrays."""
        if self.kind is None:
            return self.text
        if self.kind is torch.Tensor:
            is_shared = not isinstance(plain, PerReplica)
            return to_tensor(plain) if is_shared else PerReplica([*map(to_tensor, plain.arrays)])
        parts = {key: form.fill(plain[key]) for key, form in self.parts.items()}
        if issubclass(self.kind, list | tuple):
            return getattr(self.kind, "_make", self.kind)(list(parts.values()))
        if issubclass(self.kind, Mapping):
            return self.kind(**parts) if hasattr(self.kind, "__dataclass_fields__") else parts
        record = object.__new__(self.kind)
        for name, part in parts.items():
            object.__setattr__(record, name, part)
        return record


def take_apart(value: Any) -> tuple[Form, Any]:
    """A number becomes a tensor, since it may follow from the padded shape."""
    if isinstance(value, torch.Tensor):
        return Form(torch.Tensor), value
    if isinstance(value, _NUMBERS):
        return Form(torch.Tensor), torch.full((), value)  # type: ignore[arg-type]
    if value is None or isinstance(value, str) or _is_cache(value):
        return Form(None, text=value if isinstance(value, str) else None), None
    parts = {key: take_apart(part) for key, part in _items(value).items()}
    plain = {key: own for key, (_, own) in parts.items()}
    form = Form(type(value), {key: own for key, (own, _) in parts.items()})
    return form, tuple(plain.values()) if isinstance(value, list | tuple) else plain


def _items(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise Error(
        f"the module returns a {type(value).__name__}; "
        "return tensors, in tuples, lists, mappings or dataclasses"
    )


def _is_cache(value: Any) -> bool:
    """Hugging Face's keys and values for the next call are no result of this one."""
    caches = sys.modules.get("transformers.cache_utils")
    is_named_so = type(value).__name__.endswith("Cache")
    return caches is not None and (isinstance(value, caches.Cache) or is_named_so)
