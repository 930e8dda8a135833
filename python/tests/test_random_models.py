"""`check` on random masked models, against the truth from running each example alone in JAX.

TPUSIM_PROGRAMS sets how many are tried, and TPUSIM_SEED the first seed.
"""

import functools
import os
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tpusim

LAYOUTS = ["right", "left", "holes", "pad_id", "packed"]
VOCABULARY, FEATURES, WIDTH = 12, 4, 8
TABLE, PLACES, W = (
    np.random.default_rng(n).normal(size=(n, FEATURES)).astype("f") / 2
    for n in (VOCABULARY, 8 * WIDTH, FEATURES)
)


class Marks(NamedTuple):
    segments: jax.Array
    positions: jax.Array

    @property
    def real(self):
        return (self.segments > 0)[..., None]

    @property
    def same(self):
        """Whether a query and a key are real, and of one document."""
        return (self.segments[:, :, None] == self.segments[:, None]) & self.real


def part(faults, layouts=LAYOUTS):
    """The function takes one of `faults`, or None. `jit` spares the oracle its compilations."""

    def mark(function):
        jitted = jax.jit(function, static_argnums=2)
        return Part(function.__name__, jitted, faults, layouts)

    return mark


@dataclass(frozen=True, repr=False)
class Part:
    name: str
    function: object
    faults: list
    layouts: list

    def __repr__(self):
        return self.name


def shifted(x, by):
    """Each position gets what stood `by` before it."""
    return lax.pad(
        x, jnp.zeros((), x.dtype), [(0, 0, 0), (by, -by, 0)] + [(0, 0, 0)] * (x.ndim - 2)
    )


@part([])
def dense(h, marks, fault):
    return jnp.tanh(h @ W + 0.3)


@part(["counts from the row's start"])
def positions(h, marks, fault):
    return h + jnp.asarray(PLACES)[jnp.arange(h.shape[1]) if fault else marks.positions]


def attend(h, marks, fault, allowed):
    visible = {None: marks.same, "sees padding": True, "sees neighbours": marks.real.mT}[fault]
    return h + jax.nn.softmax(jnp.where(visible & allowed, h @ W @ h.mT / 4, -1e30)) @ h


@part(["sees padding", "sees neighbours"])
def attention(h, marks, fault):
    return attend(h, marks, fault, True)


@part(["sees padding", "sees neighbours"])
def causal_attention(h, marks, fault):
    return attend(h, marks, fault, jnp.tri(h.shape[1], dtype=bool))


@part(["no mask", "a bias after the mask"], [kind for kind in LAYOUTS if kind != "holes"])
def window(h, marks, fault):
    def neighbour(by):
        if fault:
            return shifted((h if fault == "no mask" else jnp.where(marks.real, h, 0)) + 0.5, by)
        is_own = shifted(marks.segments, by) == marks.segments
        return jnp.where(is_own[..., None], shifted(h + 0.5, by), 0)

    return h + neighbour(1) * W[0] + neighbour(-1) * W[1]


@part(["steps over padding", "keeps its state"])
def recurrence(h, marks, fault):
    def cell(state, item):
        x, real, is_first = item
        new = jnp.tanh(jnp.where(is_first & (fault is None), 0, state) @ W + x)
        return (new if fault == "steps over padding" else jnp.where(real, new, state),) * 2

    items = h, marks.real, marks.real & (marks.positions == 0)[..., None]
    return lax.scan(cell, jnp.zeros_like(h[:, 0]), [a.swapaxes(0, 1) for a in items])[1].swapaxes(
        0, 1
    )


@part(["a plain mean", "the padded size"])
def centring(h, marks, fault):
    if fault == "a plain mean":
        return h - h.mean(1, keepdims=True) / 2
    count = h.shape[1] if fault else jnp.maximum(marks.same.sum(2, keepdims=True), 1)
    return h - marks.same @ jnp.where(marks.real, h, 0) / count / 2


@part(["no mask"], LAYOUTS[:-1])
def running_sum(h, marks, fault):
    return jnp.cumsum(h if fault else jnp.where(marks.real, h, 0), 1) / 2


@part([])
def by_token(h, marks, fault):
    return h


@part(["no mask", "the padded size"], LAYOUTS[:-1])
def mean_pool(h, marks, fault):
    total = (h if fault == "no mask" else jnp.where(marks.real, h, 0)).sum(1)
    return total / (h.shape[1] if fault == "the padded size" else jnp.maximum(marks.real.sum(1), 1))


@part(["no mask", "zeros"], LAYOUTS[:-1])
def max_pool(h, marks, fault):
    return (h if fault == "no mask" else jnp.where(marks.real, h, 0 if fault else -1e9)).max(1)


@part(["the row's end", "the length"], LAYOUTS[:-1])
def last_token(h, marks, fault):
    real = marks.real[..., 0]
    last = (real * jnp.arange(h.shape[1])).max(1) if fault is None else real.sum(1) - 1
    return h[:, -1] if fault == "the row's end" else h[jnp.arange(len(h)), last]


@part(["no mask", "the padded size", "a mean of means"])
def loss(h, marks, fault):
    each = jnp.square(h - 1)
    halves = (each if fault == "no mask" else jnp.where(marks.real, each, 0)).reshape(2, -1).sum(1)
    counts = marks.real.reshape(2, -1).sum(1)
    if fault == "a mean of means":
        return (halves / counts).mean()
    return halves.sum() / (marks.real.size if fault == "the padded size" else counts.sum())


LAYERS = [dense, positions, attention, causal_attention, window, recurrence, centring, running_sum]
HEADS = [by_token, by_token, mean_pool, max_pool, last_token, loss, loss]


@dataclass(frozen=True)
class Model:
    parts: tuple
    faults: tuple
    has_dropout: bool
    gives_gradient: bool

    def __call__(self, key, batch):
        """Without a key, dropout keeps everything."""
        if "segments" in batch:
            marks = Marks(batch["segments"], batch["positions"])
        else:
            real = (batch.get("mask", batch["tokens"]) != 0).astype("i4")
            marks = Marks(real, jnp.maximum(real.cumsum(1) - 1, 0))

        def forward(scale):
            h = (jnp.asarray(TABLE)[batch["tokens"]] + batch.get("x", 0)) * scale
            if self.has_dropout and key is not None:
                h = jnp.where(jax.random.bernoulli(key, 0.9, h.shape), h, 0)
            for one, fault in zip(self.parts, self.faults, strict=True):
                h = one.function(h, marks, fault)
            return h

        return (jax.grad(forward) if self.gives_gradient else forward)(jnp.ones(FEATURES))


def random_model(random, layout):
    def draw(parts):
        return random.choice([one for one in parts if layout in one.layouts])

    parts = [*(draw(LAYERS) for _ in range(random.integers(1, 4))), draw(HEADS)]
    faults = [None] * len(parts)
    fallible = [i for i, one in enumerate(parts) if one.faults]
    if fallible and random.random() < 0.6:
        at = random.choice(fallible)
        faults[at] = str(random.choice(parts[at].faults))
    gives_gradient = parts[-1] is loss and random.random() < 0.3
    return Model(tuple(parts), tuple(faults), random.random() < 0.15, gives_gradient)


def lay_out(random, layout, rows, width, noise):
    """`rows` lists the examples of each row. Gives the batch, and where each example lies in it."""
    shape = len(rows), width
    tokens = random.integers(VOCABULARY if noise and layout != "pad_id" else 1, size=shape)
    x = noise * random.normal(size=(*shape, FEATURES))
    segments, places = np.zeros(shape, "i4"), np.zeros(shape, "i4")
    found = []
    for row, examples in enumerate(rows):
        start = 0
        for number, (ids, features) in enumerate(examples, 1):
            at = np.arange(len(ids)) + (width - len(ids) if layout == "left" else start)
            if layout == "holes":
                at = np.sort(random.choice(width, len(ids), replace=False))
            tokens[row, at], x[row, at] = ids, features
            segments[row, at], places[row, at] = number, np.arange(len(ids))
            found.append((row, at))
            start += len(ids)
    batch = {"tokens": tokens.astype("i4")}
    if layout != "pad_id":
        marks = (
            {"segments": segments, "positions": places}
            if layout == "packed"
            else {"mask": segments}
        )
        batch |= {"x": x.astype("f"), **marks}
    return batch, found


def gap_to_alone(random, model, layout, rows, batch, found):
    """How far the results on a batch are from those of its examples, each without padding."""
    examples = [example for row in rows for example in row]
    # Twice, since the loss cuts its rows into two microbatches.
    alone = [model(None, lay_out(random, layout, [[e]] * 2, len(e[0]), 0)[0]) for e in examples]
    together = np.asarray(model(None, batch))
    if model.parts[-1] is loss:
        return np.abs(together - np.average(alone, 0, [len(ids) for ids, _ in examples])).max()
    parts = [
        together[row, at] if model.parts[-1] is by_token else together[row] for row, at in found
    ]
    return max(
        np.abs(own - np.asarray(one)[0]).max() for own, one in zip(parts, alone, strict=True)
    )


FIRST_SEED = int(os.environ.get("TPUSIM_SEED", "0"))


@pytest.mark.parametrize(
    "seed", range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TPUSIM_PROGRAMS", "20")))
)
def test_the_verdict_is_that_of_each_example_alone(seed):
    random = np.random.default_rng(seed)
    layout = LAYOUTS[seed % len(LAYOUTS)]
    model = random_model(random, layout)

    def example(length):
        return random.integers(1, VOCABULARY, length), random.normal(size=(length, FEATURES)) / 2

    if layout == "packed":
        rows = [[example(n) for n in random.integers(2, 5, count)] for count in (2, 1, 2, 2)]
    else:
        rows = [[example(n)] for n in random.permutation([2, 3, 5, 8, 3, 5])[:4]]
    batch, found = lay_out(random, layout, rows, WIDTH, 0)
    gap = functools.partial(gap_to_alone, random, model, layout, rows)
    gaps = [gap(batch, found), *(gap(*lay_out(random, layout, rows, WIDTH + 3, n)) for n in (1, 9))]
    leaks = max(gaps) > 2e-5
    assert any(model.faults) or not leaks, (layout, model, gaps)

    marks = {"packed": {"segments": "segments"}, "pad_id": {"mask": "tokens"}}
    marked = tpusim.Batch(batch, **marks.get(layout, {"mask": "mask"}))
    replicas = 1 if model.parts[-1] is loss else int(random.integers(1, 4))
    result = tpusim.check(model.__call__, jax.random.key(seed), marked, replicas=replicas)
    assert (result.verdict == "leak") == leaks, (layout, model, gaps, result)
    if not leaks:
        result.assert_clean()
