"""Results are cut to what JAX gives on each replica's unpadded data."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tpusim

REPLICAS = 3
RING = [(i, (i + 1) % REPLICAS) for i in range(REPLICAS)]


def pool(x, axis, size, stride, padding):
    window, strides = [1] * x.ndim, [1] * x.ndim
    window[axis], strides[axis] = size, stride
    return lax.reduce_window(x, 0.0, lax.add, window, strides, padding)


def scan(x, axis):
    """Running totals, time-major."""
    steps = jnp.moveaxis(x, axis, 0)
    return lax.scan(lambda c, row: (c + row, c + row), jnp.zeros(steps.shape[1:]), steps)[1]


def merge(x, axis):
    return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])


class Program:
    """Random steps on one array, none of which lets padding into a real position.

    A step is a function of the array and of `talk`, which does the collectives.
    """

    def __init__(self, seed):
        self.random = random.Random(seed)
        # "plain" has its padding at the end, "holes" in between, and "fixed" none.
        self.axes = ["plain", "plain", "fixed"]
        self.is_inexact = False
        self.steps, self.names = [], []
        while len(self.steps) < self.random.randint(2, 5):
            name = self.random.choice([name for name in dir(self) if name.startswith("draw_")])
            if step := getattr(self, name)():
                self.steps.append(step)
                self.names.append(name)

    def pick(self, kind):
        found = [axis for axis, own in enumerate(self.axes) if own == kind]
        return self.random.choice(found) if found else None

    def pick_for_window(self):
        """A flattened axis can have one part whose length only a trace tells."""
        axis = None if self.is_inexact else self.pick("plain")
        self.is_inexact |= axis is not None
        return axis

    def draw_stride(self):
        if (axis := self.pick_for_window()) is not None:
            start, stride = self.random.randint(0, 1), self.random.randint(1, 3)
            part = slice(start, self.random.choice([None, -1]), stride)
            return lambda x, talk: x[(slice(None),) * axis + (part,)]

    def draw_pool(self):
        if (axis := self.pick_for_window()) is not None:
            size, stride = self.random.randint(1, 3), self.random.randint(1, 2)
            padding = "VALID" if size > 1 else "SAME"
            return lambda x, talk: pool(x, axis, size, stride, padding)

    def draw_repeat(self):
        if (axis := self.pick("plain")) is not None:
            return lambda x, talk: jnp.repeat(x, 2, axis)

    def draw_transpose(self):
        order = self.random.sample(range(len(self.axes)), len(self.axes))
        self.axes = [self.axes[axis] for axis in order]
        return lambda x, talk: x.transpose(order)

    def draw_merge(self):
        if len(self.axes) > 1:
            axis = self.random.randrange(len(self.axes) - 1)
            first, second = self.axes[axis : axis + 2]
            self.axes[axis : axis + 2] = [first if second == "fixed" else "holes"]
            return lambda x, talk: merge(x, axis)

    def draw_stack(self):
        axis = self.random.randint(0, len(self.axes))
        self.axes.insert(axis, "fixed")
        return lambda x, talk: jnp.stack([x, -x], axis)

    def draw_sum(self):
        if (axis := self.pick("fixed")) is not None:
            del self.axes[axis]
            return lambda x, talk: x.sum(axis)

    def draw_scan(self):
        if (axis := self.pick("plain")) is not None:
            self.axes.insert(0, self.axes.pop(axis))
            return lambda x, talk: scan(x, axis)

    def draw_loop(self):
        return lambda x, talk: lax.fori_loop(0, 2, lambda i, c: c + x, jnp.zeros_like(x))

    def draw_branch(self):
        return lambda x, talk: lax.cond(talk.index() > 0, lambda: x + 1, lambda: x * 2)

    def draw_total(self):
        return lambda x, talk: x + talk.total()

    def draw_ring(self):
        hops = self.random.randint(1, 2)
        return lambda x, talk: talk.pass_on(x, hops)

    def __call__(self, x):
        for step in self.steps:
            x = step(x, OnPod())
        return x

    def unpadded(self, arrays):
        for step in self.steps:
            talks = [Alone(replica, arrays) for replica in range(REPLICAS)]
            arrays = [step(array, talk) for array, talk in zip(arrays, talks, strict=True)]
        return arrays


class OnPod:
    def index(self):
        return lax.axis_index("i")

    def total(self):
        return lax.psum(self.index(), "i")

    def pass_on(self, x, hops):
        return lax.fori_loop(0, hops, lambda _, y: lax.ppermute(y, "i", RING), x)


class Alone:
    def __init__(self, replica, arrays):
        self.replica, self.arrays = replica, arrays

    def index(self):
        return self.replica

    def total(self):
        return sum(range(REPLICAS))

    def pass_on(self, x, hops):
        return self.arrays[(self.replica - hops) % REPLICAS]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TPUSIM_PROGRAMS", "24"))))
def test_a_random_function_gives_each_replica_what_its_unpadded_data_would(seed):
    program, rng = Program(seed), np.random.default_rng(seed)
    shapes = [(rng.integers(3, 6), rng.integers(4, 10), 2) for _ in range(REPLICAS)]
    arrays = [rng.integers(1, 99, shape).astype("f4") for shape in shapes]
    dims = {0: tpusim.Dim(), 1: tpusim.Dim(rng.choice([9, 12]).item())}
    result = tpusim.run(program, tpusim.PerReplica(arrays, dims, pad_value=-1000), axis_name="i")
    for replica, want in enumerate(jax.jit(program.unpadded)(arrays)):
        np.testing.assert_array_equal(result.on(replica), want, str(program.names), strict=True)


def rows_of(lengths, **options):
    data = np.arange(1, 1 + len(lengths) * max(lengths), dtype="f4").reshape(len(lengths), -1)
    return data, tpusim.Ragged(data, {1: tpusim.Dim(per_row=lengths)}, **options)


def test_a_strided_axis_that_is_as_long_as_the_rows_is_not_taken_for_them():
    data = np.arange(1, 46, dtype="f4").reshape(5, 9)
    batch = tpusim.Ragged(data, {0: tpusim.Dim(batch=4), 1: tpusim.Dim(per_row=[9] * 5)})
    got = tpusim.run(lambda x: pool(x, 1, 2, 2, "VALID"), batch).outputs
    assert got.tolist() == [[75, 79, 83, 87]]


def test_each_row_ends_where_its_own_frames_do():
    _, batch = rows_of([7, 4, 1], pad_value=100)
    assert tpusim.run(lambda x: pool(x, 1, 2, 2, "VALID"), batch).outputs.tolist() == [
        [3, 7, 11],
        [17, 21, 0],
        [0, 0, 0],
    ]
    assert tpusim.run(lambda x: x[:, :-1].T.reshape(-1)[:, None], batch).outputs.shape == (18, 1)
    assert tpusim.run(lambda x: x[:, :2], batch).outputs.tolist() == [[1, 2], [8, 9], [15, 0]]


def test_flattened_and_time_major_results_are_joined_along_their_rows():
    data, batch = rows_of([3, 1, 2, 3, 2], pad_value=100)
    real = np.where(np.arange(3) < np.array([3, 1, 2, 3, 2])[:, None], data, 0)
    got = tpusim.run(lambda x: x.T, batch, replicas=4, collect="concat").outputs
    np.testing.assert_array_equal(got, real.T)
    flat = tpusim.run(lambda x: x.reshape(-1) + 1, tpusim.Split(data), replicas=4, collect="concat")
    np.testing.assert_array_equal(flat.outputs, data.ravel() + 1)


def test_a_sum_over_replicas_keeps_all_their_positions_also_in_a_loop():
    x = tpusim.PerReplica([np.float32([1]), np.float32([10, 20, 30])])

    def twice(x):
        return lax.fori_loop(0, 2, lambda _, c: c + lax.psum(x, "i"), jnp.zeros_like(x))

    assert tpusim.run(twice, x).on(0).tolist() == [22, 40, 60]
    with pytest.raises(tpusim.Error, match="padding"):
        tpusim.run(twice, x, collect="concat")


def test_an_axis_that_follows_a_dimension_by_its_shape_alone_is_cut():
    x = tpusim.PerReplica([np.ones(2, "f4"), np.ones(5, "f4")])
    result = tpusim.run(lambda x: (jnp.arange(len(x)), jnp.arange(len(x) // 2)), x)
    assert [part.tolist() for part in result.on(0)] == [[0, 1], [0]]


def test_the_last_element_and_a_table_of_positions_are_not_cut():
    def step(table, x):
        return table + jnp.zeros(4).at[: len(x)].set(x), x[-2:]

    table, last = tpusim.run(step, np.zeros(4, "f4"), tpusim.PerReplica([[1.0, 2], [1.0] * 4])).on(
        0
    )
    assert (table.tolist(), last.shape) == ([1, 2, 0, 0], (2,))


def test_rows_keep_their_lengths_through_a_loop_over_them_or_over_time():
    data, batch = rows_of([3, 1, 2], pad_value=100)
    real = np.arange(3) < np.array([3, 1, 2])[:, None]
    by_row = tpusim.run(lambda x: lax.map(jnp.cumsum, x), batch).outputs
    np.testing.assert_array_equal(by_row, np.where(real, data.cumsum(1), 0))
    np.testing.assert_array_equal(tpusim.run(lambda x: scan(x, 1), batch).outputs, by_row.T)
    assert tpusim.check(lambda x: scan(x, 1), batch).verdict == "clean"


@pytest.mark.parametrize("rows", [4, 8])
def test_a_sharded_function_is_cut_like_any_other(rows):
    mesh = jax.sharding.AbstractMesh((4,), ("data",), (jax.sharding.AxisType.Auto,))
    by_rows = jax.NamedSharding(mesh, jax.P("data"))
    lengths = [5, 2, 4, 3, 5, 1, 2][: rows - 1]
    data, batch = rows_of(lengths, pad_value=100)

    def step(x):
        x = lax.with_sharding_constraint(x, by_rows) * 2
        return x, x.reshape(-1), x[:, 1:] - x[:, :-1]

    real = np.arange(5) < np.array(lengths)[:, None]
    whole, flat, differences = tpusim.run(step, batch).outputs
    np.testing.assert_array_equal(whole, np.where(real, 2 * data, 0))
    np.testing.assert_array_equal(flat, whole.ravel())
    np.testing.assert_array_equal(differences, np.where(real[:, 1:], 2, 0))
