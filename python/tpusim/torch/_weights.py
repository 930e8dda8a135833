"""The tensors that a module holds, and how they are swapped for a trace."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch


class Weights:
    """Parameters, buffers and tensors in plain attributes. One that is tied counts once."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.paths = {id(own): path for path, own in module.named_modules()}
        self.names: dict[int, str] = {}
        """Of the tensors, by their ids."""
        self._containers: dict[int, Any] = {}
        self._slots: list[tuple[Any, Any, str]] = []
        for path, own in module.named_modules():
            self._visit(vars(own), path)

    @contextlib.contextmanager
    def replaced_by(self, tensors: Mapping[str, torch.Tensor]) -> Iterator[None]:
        """Afterwards the module is as it was, whatever its `forward` has stored in it."""
        saved = [(container, container.copy()) for container in self._containers.values()]
        try:
            for container, key, name in self._slots:
                container[key] = tensors[name]
            yield
        finally:
            for container, items in saved:
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(items)

    def _visit(self, container: Any, path: str) -> None:
        if id(container) in self._containers:
            return
        self._containers[id(container)] = container
        for key, value in (
            container.items() if isinstance(container, dict) else enumerate(container)
        ):
            name = path if key in ("_parameters", "_buffers") else f"{path}.{key}".lstrip(".")
            if isinstance(value, torch.Tensor) and not isinstance(container, set):
                name = self.names.setdefault(id(value), name)
                self.tensors[name] = value
                self._slots.append((container, key, name))
            elif isinstance(value, dict | list | set) and _is_plain(value):
                self._visit(value, name)
            elif _is_record(value):
                self._visit(vars(value), name)


def _is_plain(container: Any) -> bool:
    """A subclass, such as a ModelOutput, may refuse to be emptied and filled again."""
    return type(container).__module__ in ("builtins", "collections")


def _is_record(value: Any) -> bool:
    """Such as a model's config."""
    is_instance = hasattr(value, "__dict__") and not isinstance(value, type | torch.nn.Module)
    return is_instance and dataclasses.is_dataclass(value)
