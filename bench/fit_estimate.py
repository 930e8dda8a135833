"""Fits the cost model's constants to measured step times, and draws predicted against measured.

    fit_estimate.py FOLDER [--write] [--plot docs/estimate.svg]

FOLDER holds `models.json`, whose "rows" each have a "name", a "tpu" and measured "seconds", and
`models.py`, whose `build(row)` gives a jitted step and its arguments.

The fit is least squares on the logarithm of the time. Each constant is drawn towards a first guess
and towards its value in other generations, so that one that the rows say little about stays there.
A row's leave-one-out error is its error with all the constants fitted to the other rows alone.
"""

import argparse
import functools
import json
import re
import runpy
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tpusim

CONFIGS = Path(__file__).parent.parent / "configs"
NOISE = 0.05  # How far a rebuilt model's time may be from the real one's, whatever the constants.
STEP = 0.02
ROUNDS = 3


@dataclass(frozen=True)
class Constant:
    key: str
    generation: str | None  # All of them, if None.
    guess: float
    spread: float  # How far the guess may be off for this generation alone,
    shared_spread: float = 0  # and for all generations together.


GENERATIONS = "v4", "v5e", "v5p", "v6e", "tpu7x"
CONSTANTS = (
    Constant("unit_overlap", None, 0.5, 0.3),
    *(Constant("transfer_overlap", name, 0.7, 0.15, 0.2) for name in GENERATIONS),
    *(Constant("reduction_overlap", name, 0.4, 0.15, 0.2) for name in GENERATIONS),
    *(Constant("mxu_efficiency", name, 0.92, 0.04, 0.04) for name in GENERATIONS[:3]),
    # Single products have been timed on these two.
    Constant("mxu_efficiency", "v6e", 0.86, 0.03),
    Constant("mxu_efficiency", "tpu7x", 0.955, 0.01),
)


def configured(generation: str, values: Sequence[float]) -> str:
    """The text of a generation's file, with these values of the constants."""
    text = (CONFIGS / f"{generation}.json").read_text()
    for constant, value in zip(CONSTANTS, values, strict=True):
        if constant.generation in (None, generation):
            text = re.sub(rf'("{constant.key}": )[\d.]+', rf"\g<1>{value:.2f}", text)
    return text


class Row:
    def __init__(self, row: dict[str, Any], built: tuple[Any, Any], folder: Path) -> None:
        self.name, self.tpu, self.seconds = row["name"], row["tpu"], row["seconds"]
        self.generation = self.tpu.partition("-")[0]
        step, shapes = built
        self._hlo = tpusim.estimate(step, *shapes, tpu=self.tpu).save(folder / self.name)
        self._predict = functools.cache(self._predict_with)

    def _predict_with(self, config: str) -> float:
        path = self._hlo.with_suffix(".json")
        path.write_text(config)
        return tpusim.estimate(self._hlo, tpu=f"{path}:{self.tpu}").step_seconds

    def predict(self, values: Any) -> float:
        return self._predict(configured(self.generation, values))

    def residual(self, values: Any) -> float:
        return float(np.log(self.predict(values) / self.seconds))

    def slopes(self, values: Any) -> Any:
        lower = values - STEP * np.eye(len(values))
        return np.array([self.residual(values) - self.residual(one) for one in lower]) / STEP


def improve(values: Any, residuals: Any, slopes: Any) -> Any:
    """One step of Gauss and Newton."""
    guesses = np.array([constant.guess for constant in CONSTANTS])
    covariance = np.diag([constant.spread**2 for constant in CONSTANTS]) + [
        [a.shared_spread * b.shared_spread * (a.key == b.key) for a in CONSTANTS] for b in CONSTANTS
    ]
    prior = np.linalg.inv(np.linalg.cholesky(covariance))
    matrix = np.vstack([slopes / NOISE, prior])
    wanted = np.concatenate([-residuals / NOISE, prior @ (guesses - values)])
    return np.clip(values + np.linalg.lstsq(matrix, wanted)[0], STEP, 1).round(2)


def fit(rows: Sequence[Row]) -> tuple[Any, list[Any]]:
    """The constants for all rows, and for each row those without it."""
    values = np.array([constant.guess for constant in CONSTANTS])
    for _ in range(ROUNDS):
        start = values
        residuals = np.array([row.residual(start) for row in rows])
        slopes = np.array([row.slopes(start) for row in rows])
        values = improve(start, residuals, slopes)
    others = ~np.eye(len(rows), dtype=bool)
    return values, [improve(start, residuals[kept], slopes[kept]) for kept in others]


def plot(rows: Sequence[Row], values: Any, path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tpusim"})
    figure, (times, errors) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    span = np.array([0.5 * min(r.seconds for r in rows), 2 * max(r.seconds for r in rows)])
    times.loglog(span, span, color="0.6", linewidth=1)
    errors.axvline(0, color="0.6", linewidth=1)
    errors.set_yticks(range(len(rows)), [row.name for row in rows])
    for generation in sorted({row.generation for row in rows}):
        places = [i for i, row in enumerate(rows) if row.generation == generation]
        measured, predicted = np.array(
            [(rows[i].seconds, rows[i].predict(values)) for i in places]
        ).T
        times.scatter(measured, predicted, label=generation, zorder=2)
        errors.barh(places, 100 * (predicted / measured - 1))
    times.set(xlabel="measured step (s)", ylabel="predicted step (s)")
    times.legend(frameon=False)
    errors.set(xlabel="error (%)", ylim=(len(rows) - 0.4, -0.6))
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="put the constants into configs/")
    parser.add_argument("--plot", type=Path, help="needs matplotlib")
    arguments = parser.parse_args()
    build = runpy.run_path(str(arguments.folder / "models.py"))["build"]
    measured = json.loads((arguments.folder / "models.json").read_text())["rows"]
    with tempfile.TemporaryDirectory() as folder:
        rows = [Row(row, build(row), Path(folder)) for row in measured]
        values, without = fit(rows)
        table = []
        for row, own in zip(rows, without, strict=True):
            table.append([row.predict(one) / row.seconds - 1 for one in (values, own)])
            print(
                f"{row.name:32} measured {row.seconds:8.4g} s, predicted {row.predict(values):8.4g}"
                f" s, {table[-1][0]:+6.1%}; left out {table[-1][1]:+6.1%}"
            )
        for label, sizes in zip(("fitted", "left out"), np.abs(table).T, strict=True):
            print(f"{label}: mean error {sizes.mean():.1%}, worst {sizes.max():.1%}")
        if arguments.plot:
            plot(rows, values, arguments.plot)
    for constant, value in zip(CONSTANTS, values, strict=True):
        print(f"{constant.generation or 'all':6} {constant.key} {value:.2f}")
    for path in CONFIGS.glob("*.json") if arguments.write else ():
        path.write_text(configured(path.stem, values))


if __name__ == "__main__":
    main()
