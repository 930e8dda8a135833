"""Times a step through Python beside the command line, and tpusim.pad beside NumPy."""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import tpusim

RANDOM = np.random.default_rng(0)


def best_times(*jobs: Callable[[], object], number: int = 1, rounds: int = 7) -> np.ndarray:
    """The jobs take turns, so that other load on the machine hits them alike."""
    times = [[timeit.timeit(job, number=number) for job in jobs] for _ in range(rounds)]
    return np.min(times, axis=0) / number


def train_step(weights, x, mask):
    def loss(weights):
        return jnp.where(mask[:, None], jnp.tanh(x @ weights[0]) @ weights[1], 0).sum()

    grads = jax.lax.psum(jax.grad(loss)(weights), "i")
    return jax.tree.map(lambda w, g: w - 1e-6 * g, weights, grads)


def time_steps(width: int, steps: int) -> None:
    weights = list(RANDOM.normal(size=(2, width, width)).astype("f4") / width)
    rows = tpusim.Dim(batch=width)
    arguments = weights, tpusim.Split(RANDOM.random((999, width), "f4"), rows), tpusim.Mask(rows)

    def python(steps: int) -> tpusim.Run:
        return tpusim.run(train_step, *arguments, carry=1, steps=steps)

    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("tpusim"), "run", python(1).save(folder)]

        def shell(steps: int) -> None:
            subprocess.run([*command, f"--steps={steps}"], check=True, stdout=subprocess.DEVNULL)

        times = best_times(
            lambda: python(1), lambda: python(1 + steps), lambda: shell(1), lambda: shell(1 + steps)
        )
    ours, theirs = (times[1::2] - times[::2]) / steps * 1e6
    print(
        f"step, width {width}: Python {ours:.0f} us, command {theirs:.0f} us, {ours / theirs:.2f}x"
    )


def time_pad(count: int, longest: int, *features: int, number: int) -> None:
    arrays = [RANDOM.random((n, *features), "f4") for n in RANDOM.integers(1, longest, count)]

    def numpy() -> np.ndarray:
        rest = [(0, 0)] * len(features)
        return np.stack([np.pad(array, [(0, longest - len(array)), *rest]) for array in arrays])

    np.testing.assert_array_equal(tpusim.pad(arrays, longest).data, numpy())
    ours, theirs = best_times(lambda: tpusim.pad(arrays, longest), numpy, number=number) * 1e6
    shape = [count, longest, *features]
    print(f"pad to {shape}: tpusim {ours:.0f} us, NumPy {theirs:.0f} us, {theirs / ours:.1f}x")


if __name__ == "__main__":
    time_steps(16, steps=5_000)
    time_steps(512, steps=30)
    time_pad(4, 16, number=500)
    time_pad(1024, 512, number=5)
    time_pad(64, 1024, 80, number=3)
    time_pad(64, 2048, 512, number=1)
