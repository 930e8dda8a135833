"""A module's arguments as the JAX front end takes them, and back into a call."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import jax
import numpy as np
import torch

from .._batch import Batch
from .._inputs import Marker, PerStep
from .._native import Error
from ..jax._signature import argument_names
from ._tensors import to_array

_MASK, _DECODER_MASK, _LABEL_MASK = "attention_mask", "decoder_attention_mask", "labels_mask"
_IGNORED_LABEL = -100


def arrays_in(value: Any) -> Any:
    """With arrays in place of tensors, through containers and markers."""
    if isinstance(value, torch.Tensor):
        return to_array(value)
    if isinstance(value, Mapping):
        return {key: arrays_in(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(arrays_in, value))
    if isinstance(value, Marker) and hasattr(value, "__dataclass_fields__"):
        parts = {own.name: arrays_in(getattr(value, own.name)) for own in fields(value)}  # type: ignore[arg-type]
        return replace(value, **parts)  # type: ignore[type-var]
    return value


def _is_data(value: Any) -> bool:
    """Anything else, such as `use_cache=False`, goes to the module as it is."""
    kinds = Marker, np.ndarray, jax.Array, jax.ShapeDtypeStruct
    leaves = jax.tree.leaves(value)
    return bool(leaves) and all(isinstance(leaf, kinds) for leaf in leaves)


class Arguments:
    """One mapping, or a PerStep of them, is the module's keywords. Others go by position."""

    def __init__(self, module: torch.nn.Module, given: Sequence[Any]) -> None:
        self._module = module
        self._given = [arrays_in(value) for value in given]
        self._constants: dict[str, Any] = {}
        self._channels_first: set[str] = set()
        only: Any = self._given[0] if len(given) == 1 else None
        steps = only.entries if isinstance(only, PerStep) else [only]
        self._is_batch = bool(steps) and all(isinstance(one, Batch | Mapping) for one in steps)
        if self._is_batch:
            batches = [self._batch(one) for one in steps]
            batch = replace(only, entries=batches) if isinstance(only, PerStep) else batches[0]
            self.data = {"batch": batch}
        else:
            self._names = argument_names(module.forward, len(given))
            pairs = zip(self._names, self._given, strict=True)
            self.data = {name: value for name, value in pairs if _is_data(value)}

    def call(self, tensors: Mapping[str, Any]) -> Any:
        """Calls the module. `tensors` is like `data`, with a tensor for each array and marker."""
        if not self._is_batch:
            return self._module(*map(tensors.get, self._names, self._given))
        batch = self._constants | {
            name: value.movedim(1, -1).contiguous() if name in self._channels_first else value
            for name, value in tensors["batch"].items()
            if name != _LABEL_MASK
        }
        return self._module(batch) if self._takes_mapping(batch) else self._module(**batch)

    def _takes_mapping(self, batch: Mapping[str, Any]) -> bool:
        """As `forward(self, batch)` does: it needs one argument, and no entry is called so."""
        parameters = list(inspect.signature(self._module.forward).parameters.values())
        needed = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        return len(needed) == 1 and not any(p.name in batch for p in parameters)

    def _batch(self, given: Batch | Mapping[str, Any]) -> Any:
        entries = given.data if isinstance(given, Batch) else given
        if isinstance(entries.get(_MASK), list):
            raise Error(f'{_MASK} is a list; call the tokenizer with return_tensors="pt"')
        data = {name: value for name, value in entries.items() if _is_data(value)}
        self._constants = {name: value for name, value in entries.items() if name not in data}
        if isinstance(given, Batch):
            return replace(given, data=data)
        return self._padded(data) if len(getattr(data.get(_MASK), "shape", ())) == 2 else data

    def _padded(self, data: dict[str, Any]) -> Batch:
        """A batch with Hugging Face's names for its masks."""
        masks: dict[str, list[str]] = {_MASK: []}
        rows, length = data[_MASK].shape
        for name, value in data.items():  # Such as a spectrogram, [rows, bands, frames].
            shape = np.shape(value)
            if len(shape) == 3 and shape[::2] == (rows, length) and shape[1] != length:
                self._channels_first.add(name)
                data[name] = _channels_last(value)
        decoder = [name for name in data if name.startswith("decoder_") and name != _DECODER_MASK]
        is_seq2seq = getattr(getattr(self._module, "config", None), "is_encoder_decoder", False)
        has_decoder = decoder or _DECODER_MASK in data or is_seq2seq
        if has_decoder and np.ndim(data.get("labels", 0)) == 2:
            decoder.append("labels")
        if _DECODER_MASK in data:
            masks[_DECODER_MASK] = decoder
        elif decoder:  # Its length may equal the encoder's by chance.
            masks[_LABEL_MASK], data[_LABEL_MASK] = decoder, _decoded(data[decoder[-1]])
        for name in masks:  # On the meta device, every position counts as real.
            if isinstance(data[name], jax.ShapeDtypeStruct):
                data[name] = np.ones(data[name].shape, data[name].dtype)
        pad_values = {"labels": _IGNORED_LABEL} if _is_full(data.get("labels"), data) else {}
        return Batch(data, mask=masks, pad_values=pad_values)


def _channels_last(value: Any) -> Any:
    if isinstance(value, jax.ShapeDtypeStruct):
        return jax.eval_shape(lambda x: x.swapaxes(1, 2), value)
    return value.swapaxes(1, 2)


def _decoded(labels: Any) -> Any:
    """The positions up to each row's last label. A prompt before it is ignored, but is real."""
    if isinstance(labels, jax.ShapeDtypeStruct) or labels.ndim != 2:
        return np.ones(labels.shape[:2], bool)
    return np.logical_or.accumulate(labels[:, ::-1] != _IGNORED_LABEL, axis=1)[:, ::-1]


def _is_full(labels: Any, data: Mapping[str, Any]) -> bool:
    """Whether labels by position have no padding that shows what further padding would hold."""
    mask = data.get(_DECODER_MASK, data.get(_LABEL_MASK, data[_MASK]))
    return np.shape(labels) == mask.shape and labels.dtype.kind == "i" and bool(np.all(mask))
