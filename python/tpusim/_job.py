"""A scenario with its files, in memory or on disk."""

import functools
import json
import math
import os
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, cast

import numpy as np

from . import _native
from ._arrays import Array, dense, to_native
from ._host import Callback, Host

StrPath: TypeAlias = str | os.PathLike[str]

_OVERRIDES = ("tpu", "replicas", "precision", "steps")
_PATH_KEYS = ("file", "hlo", "graph_def")


class Settings(TypedDict, total=False):
    """The flags that all commands share."""

    tpu: str
    replicas: int
    precision: Literal["default", "highest"]
    steps: int
    threads: int
    max_memory: int
    max_iterations: int


def plain(value: Any) -> Any:
    """What `json` can write in place of an array, a NumPy scalar or another mapping."""
    if isinstance(value, Mapping):
        return dict(value)
    if np.asarray(value).dtype.kind in "OSMmc":
        raise _native.Error(f"a scenario cannot hold {value!r}")
    return np.asarray(value).tolist()


def _is_path(key: str, value: Any) -> bool:
    return isinstance(value, str) and (key in _PATH_KEYS or (key == "tpu" and ".json" in value))


def whole_number(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {value!r}")
    if not 1 <= value < 2**63:
        raise _native.Error(f"{name} is {value}, but must be at least 1 and below 2**63")
    return int(value)


def _setting(name: str, value: Any) -> int | str:
    known = Settings.__annotations__
    if name not in known:
        raise TypeError(f"unknown setting {name!r}; there are {', '.join(known)}")
    if known[name] is int:
        return whole_number(name, value)
    if name == "precision" and value not in ("default", "highest"):
        raise _native.Error(f"the precision {value!r} is neither 'default' nor 'highest'")
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a str, not {value!r}")
    return str(os.fspath(value))


@functools.lru_cache(maxsize=32)
def parse_hlo(name: str, text: str, shapes_only: bool) -> _native.Hlo:
    """The result also keeps what has been compiled of it."""
    return _native.parse_hlo(name, text, shapes_only)


@dataclass
class Job:
    settings: Settings
    path: str = "scenario"
    scenario: dict[str, Any] | None = None
    """None if it is the file at `path`."""
    arrays: dict[str, Array] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    rebuild: Callable[[dict[str, Any]], Any] = dict
    """From the outputs by name to what the program returns."""
    updates: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """From the same to the arguments that the program has updated in place."""
    callbacks: list[Callback] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """By a test of `check`: why it could not be set up in full."""

    def __post_init__(self) -> None:
        given = {k: _setting(k, value) for k, value in self.settings.items() if value is not None}
        self.settings = cast(Settings, given)

    def __getstate__(self) -> dict[str, Any]:
        """A pytree's structure may hold closures, as an optimizer does. The job runs no more."""
        import cloudpickle  # type: ignore[import-untyped]

        builders = cloudpickle.dumps((self.rebuild, self.updates))
        return vars(self) | {"callbacks": [], "rebuild": builders, "updates": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.rebuild, self.updates = pickle.loads(state["rebuild"])

    @staticmethod
    def of(source: StrPath | Mapping[str, Any], settings: Settings) -> "Job":
        """A file, or a scenario as a dict, in which arrays may stand for tensors."""
        if isinstance(source, str | os.PathLike):
            return Job(settings, os.fspath(source))
        if not isinstance(source, Mapping):
            raise TypeError(f"expected a function, a path or a dict, not {type(source).__name__}")
        job = Job(settings)
        job.scenario = job.encode(source)
        return job

    @staticmethod
    def of_module(
        module: str | bytes, arguments: Sequence[Any], settings: Settings, *, for_estimate: bool
    ) -> "Job":
        """HLO or StableHLO in memory. `estimate` needs no arguments, and so no scenario."""
        data = module.encode() if isinstance(module, str) else bytes(module)
        is_alone = for_estimate and not arguments
        job = Job(settings, "program")
        if _native.is_stablehlo(data):
            from .jax._stablehlo import to_hlo  # It imports JAX.

            data = to_hlo(data, partition=is_alone).encode()
        name = job.add_text("program.hlo", data.decode(errors="replace"))
        if not is_alone:
            inputs = [{"name": f"args[{i}]", "value": value} for i, value in enumerate(arguments)]
            job.scenario = job.encode({"inputs": inputs}) | {"program": {"hlo": name}}
        return job

    def add_array(self, value: Any) -> dict[str, str]:
        name = f"array{len(self.arrays)}.npy"
        self.arrays[name] = dense(value)
        return {"file": name}

    def add_text(self, name: str, text: str) -> str:
        self.texts[name] = text
        return name

    def encode(self, value: Any, key: str = "") -> Any:
        """`value` as JSON, with its tensors attached and its paths made absolute."""
        if isinstance(value, Mapping):
            return {name: self.encode(item, name) for name, item in value.items()}
        if key == "per_replica" and not isinstance(value, str) and hasattr(value, "__iter__"):
            return [self.encode(item, "value") for item in value]
        if isinstance(value, list | tuple | range):
            return [self.encode(item, key if key in _PATH_KEYS else "") for item in value]
        if isinstance(value, os.PathLike) or _is_path(key, value):
            return os.path.abspath(value)
        if key == "dtype" and not isinstance(value, str):
            return np.dtype(value).name
        if hasattr(value, "__array__"):
            is_tensor = key in ("value", "split") and np.ndim(value) > 0
            return self.add_array(value) if is_tensor else self.encode(plain(value))
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    def native_settings(self, host: type[Host] = Host) -> _native.Settings:
        settings = _native.Settings(**self.settings)
        if self.callbacks:
            settings.set_host(host(self.callbacks))
        return settings

    def parsed(self, *, shapes_only: bool) -> dict[str, _native.Hlo]:
        return {name: parse_hlo(name, text, shapes_only) for name, text in self.texts.items()}

    def read(self, *, shapes_only: bool = False) -> _native.Scenario:
        text = None if self.scenario is None else json.dumps(self.scenario, default=plain)
        arrays = {name: to_native(array) for name, array in self.arrays.items()}
        parsed = self.parsed(shapes_only=shapes_only)
        return _native.read(self.path, text, arrays, parsed, shapes_only, self.native_settings())

    def save(self, folder: StrPath) -> Path:
        if self.scenario is None and not self.texts:
            raise _native.Error(f"{self.path} already is a file that the command line takes")
        root = Path(folder)
        root.mkdir(parents=True, exist_ok=True)
        for name, array in self.arrays.items():
            _native.write_array(str(root / name), to_native(array))
        texts = dict(self.texts)
        if self.scenario is not None:
            overrides = {key: value for key, value in self.settings.items() if key in _OVERRIDES}
            scenario = self.scenario | self.encode(overrides)
            texts["scenario.json"] = json.dumps(scenario, indent=2, default=plain) + "\n"
        for name, text in texts.items():
            _native.write_text(str(root / name), text)
        return root / list(texts)[-1]
