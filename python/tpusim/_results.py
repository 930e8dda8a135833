"""What the commands return. Each prints as the command does, and shows its page in a notebook."""

import functools
import html
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from . import _native
from ._arrays import Array, from_native
from ._inputs import PerReplica
from ._job import Job, StrPath


class Result(ABC):
    def __init__(self, text: str) -> None:
        self._text = text.rstrip()

    @property
    @abstractmethod
    def html(self) -> str:
        """The report, as one page that loads nothing from outside."""

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 36rem; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


class Analysis(Result):
    def __init__(self, rendered: _native.Rendered) -> None:
        super().__init__(rendered.text)
        self._html = rendered.html
        self.json: dict[str, Any] = json.loads(rendered.json)

    @property
    def html(self) -> str:
        return self._html


class Replayable:
    _job: Job

    def save(self, folder: StrPath) -> Path:
        """Writes the job's files, and returns the one to give to the command line."""
        return self._job.save(folder)


class Run(Result, Replayable):
    """`outputs` is the function's pytree of NumPy arrays, or for a scenario a dict by name.

    A collected leaf covers all steps. Any other is the last step's: one array if the replicas
    agree, and otherwise a PerReplica.
    """

    def __init__(self, job: Job) -> None:
        scenario, settings = job.read(), job.native_settings()
        ran = _native.run(scenario, settings)
        super().__init__(ran["text"])
        self.replicas = scenario.replicas
        self.compilations = ran["compilations"]
        self.waste = ran["waste"]
        self._job = job
        self._last: dict[str, list[Array]] = {
            name: [from_native(lent) for lent in tensors]
            for name, tensors in ran["outputs"].items()
        }
        last = {name: a[0] if len(a) == 1 else PerReplica(a) for name, a in self._last.items()}
        collected = {name: from_native(lent) for name, lent in ran["collected"].items()}
        self._values = last | collected

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("outputs", "state")}

    @functools.cached_property
    def outputs(self) -> Any:
        return self._job.rebuild(self._values)

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """By name: copies of the arguments that are updated in place, after the last step."""
        return self._job.updates(self._values) if self._job.updates else {}

    @property
    def html(self) -> str:
        return _native.padding_page(self._job.read(), self._job.native_settings())

    def on(self, replica: int) -> Any:
        """One replica's outputs in the last step."""
        if not -self.replicas <= replica < self.replicas:
            raise IndexError(f"there is no replica {replica} among {self.replicas}")
        return self._job.rebuild({name: a[replica % len(a)] for name, a in self._last.items()})


@dataclass(frozen=True)
class Finding:
    kind: Literal["values", "bound", "packing", "split", "nan", "fragile"]
    output: str
    input: str | None
    difference: float
    instruction: str | None
    opcode: str | None
    source: str | None
    """The line where padding enters a real value, as "model.py:17"."""
    step: int
    replica: int
    module: str | None = None
    """The path of the model's layer that holds that line, as "encoder.layer.0"."""
    cure: str = ""

    @staticmethod
    def from_json(entry: Mapping[str, Any]) -> "Finding":
        values = {field.name: entry[field.name] for field in fields(Finding)}
        values["difference"] = float(values["difference"])  # JSON spells "nan" as a string.
        return Finding(**values)


class Check(Analysis, Replayable):
    def __init__(self, rendered: _native.Rendered, job: Job, gaps: dict[str, str]) -> None:
        super().__init__(rendered)
        self._job = job
        self.verdict: Literal["clean", "fragile", "leak"] = self.json["verdict"]
        self.skipped: dict[str, str] = self.json["skipped"] | job.notes
        self.left_out: dict[str, list[str]] = self.json["left_out"]
        self.findings = [Finding.from_json(entry) for entry in self.json["findings"]]
        self._gaps = gaps | job.notes
        self._text += "".join(f"\n{test}: {note}" for test, note in job.notes.items())

    def assert_clean(self, *, strict: bool = False, allow_skipped: Collection[str] = ()) -> None:
        """Fails on a leak, and on a test that could have run and did not, or left an output out.

        As on the command line, the verdict "fragile" fails only if `strict`.
        """
        __tracebackhide__ = True
        if self.verdict == "leak" or (strict and self.verdict == "fragile"):
            raise AssertionError(f"results depend on padding\n{self}")
        missed = {test: why for test, why in self._gaps.items() if test not in allow_skipped}
        if missed:
            reasons = "".join(f"\n  {test}: {reason}" for test, reason in missed.items())
            raise AssertionError(
                f"nothing was found, but some tests did not run in full:{reasons}\n"
                f"To accept that, pass allow_skipped={list(missed)}."
            )


class Estimate(Analysis, Replayable):
    """Figures for one device. `json` has the instructions and the largest buffers."""

    def __init__(self, rendered: _native.Rendered, job: Job) -> None:
        super().__init__(rendered)
        self._job = job
        self.step_seconds: float = self.json["step_seconds"]
        self.mfu: float = self.json["mfu"]
        self.peak_bytes: int = self.json["hbm"]["peak_bytes"]
        self.capacity_bytes: int = self.json["hbm"]["capacity_bytes"]
        self.fits: bool = self.json["hbm"]["fits"]


class Buckets(Analysis):
    def __init__(self, rendered: _native.Rendered) -> None:
        super().__init__(rendered)
        self.sizes: list[int] = self.json["buckets"]
        self.waste: float = self.json["waste"]
        self.pad_to = {"buckets": self.sizes}
