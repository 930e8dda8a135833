"""Host callbacks and host offloading."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim
from tpusim import Dim, Mask, PerStep, Split

INT = jax.ShapeDtypeStruct((), np.int32)


def test_callbacks_run_beside_the_tpus_linear_algebra(capsys):
    def solve(a, b):
        jax.debug.print("b is {}", b)
        return jax.pure_callback(np.sort, b, -jnp.linalg.solve(a, b))

    result = tpusim.run(
        solve, np.array([[3.0, 1], [1, 2]]), np.array([9.0, 8]), precision="highest"
    )
    np.testing.assert_allclose(result.outputs, [-3, -2], rtol=1e-6)
    assert capsys.readouterr().out == "b is [9. 8.]\n"
    assert pickle.loads(pickle.dumps(result)).outputs.shape == (2,)


def test_no_callback_is_dropped_merged_hoisted_or_reordered():
    seen = []

    def note(value):
        io_callback(lambda v: seen.append(int(v)), None, value, ordered=True)

    def count():
        return io_callback(lambda: np.int32(len(seen)), INT, ordered=True)

    def function(x):
        note(x.sum())
        note(7)
        note(7)
        jax.lax.fori_loop(0, 2, lambda i, _: note(8), None)
        jax.lax.cond(x[0] > 0, lambda: note(9), lambda: note(-1))
        jax.lax.while_loop(lambda i: count() < 8, lambda i: (note(i), i + 1)[1], 0)
        return count()

    assert tpusim.run(function, np.array([1, 2])).outputs == 8
    assert seen == [3, 7, 7, 8, 8, 9, 0, 1]


def test_each_replica_calls_in_each_step_even_on_equal_values():
    seen = []

    def function(x):
        jax.debug.callback(lambda v: seen.append(int(v)), jax.lax.psum(x, "i"))
        jax.lax.while_loop(
            lambda i: (jax.debug.callback(seen.append, -1), i < 0)[1], lambda i: i + 1, 0
        )

    tpusim.run(function, 1, replicas=4, steps=2)
    assert sorted(seen) == [-1] * 8 + [4] * 8


def test_on_a_mesh_a_callback_sees_the_whole_array_once_or_each_shard():
    mesh = jax.make_mesh((4,), ("d",), axis_types=(AxisType.Auto,))
    whole, shards = [], []

    def function(x):
        x = jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P("d")))
        jax.debug.callback(lambda v: whole.append(v.tolist()), x)
        jax.shard_map(
            lambda part: jax.debug.callback(lambda v: shards.append(v.tolist()), part),
            mesh=mesh,
            in_specs=P("d"),
            out_specs=None,
        )(x)
        return jax.pure_callback(np.cumsum, x, x)

    assert tpusim.run(function, np.arange(4.0)).outputs.tolist() == [0, 1, 3, 6]
    assert (whole, sorted(shards)) == ([[0, 1, 2, 3]], [[0], [1], [2], [3]])


def test_a_callback_may_use_jax_under_a_set_mesh():
    def function(x):
        return jax.pure_callback(lambda v: jnp.add(v, 1), x, x)

    with jax.set_mesh(jax.make_mesh((4,), ("d",), axis_types=(AxisType.Auto,))):
        assert tpusim.run(function, np.arange(2.0), threads=1).outputs.tolist() == [1, 2]


def test_each_bucket_calls_its_own_callbacks():
    def function(x):
        size = np.int32(len(x))
        return jax.pure_callback(lambda: size, INT)

    steps = PerStep([np.ones(2), np.ones(7)], {0: Dim({"buckets": [4, 8]})})
    assert tpusim.run(function, steps, collect="sum").outputs == 12


def test_check_repeats_no_effect_and_sees_through_a_callback():
    printed, tickets = [], iter(range(100))

    def function(x, mask, *, masked):
        jax.debug.callback(printed.append, x)
        ticket = io_callback(lambda: np.int32(next(tickets)), INT)
        doubled = jax.pure_callback(lambda x: 2 * x, x, x)
        return jnp.where(mask | (not masked), doubled, 0).sum() + (ticket > 50)

    rows = Dim()
    batch = Split(np.arange(3.0), rows), Mask(rows)
    tpusim.check(lambda *a: function(*a, masked=True), *batch).assert_clean()
    assert (printed, next(tickets) <= 4) == ([], True)
    assert tpusim.check(lambda *a: function(*a, masked=False), *batch).verdict == "leak"


def test_an_error_in_a_callback_names_its_line():
    def fail(x):
        raise KeyError("no such row")

    def function(x):
        return jax.pure_callback(fail, x, x)

    line = function.__code__.co_firstlineno + 1
    with pytest.raises(tpusim.Error, match=f"(?s)test_callbacks.py:{line}.*no such row"):
        tpusim.run(function, np.ones(2, "f"))


def test_a_saved_job_runs_without_its_prints_but_not_without_its_results(tmp_path):
    def talk(x):
        jax.debug.print("{}", x)
        return x + 1

    assert tpusim.run(tpusim.run(talk, 1).save(tmp_path)).outputs == {"out": 2}
    saved = tpusim.run(lambda x: jax.pure_callback(np.negative, INT, x), 1).save(tmp_path)
    with pytest.raises(tpusim.Error, match=r"test_callbacks\.py.*a Python callback"):
        tpusim.run(saved)


@pytest.mark.parametrize("devices", [1, 4])
def test_offloaded_values_come_back(devices):
    mesh = jax.make_mesh((devices,), ("d",), axis_types=(AxisType.Auto,))
    policy = jax.checkpoint_policies.offload_dot_with_no_batch_dims("device", "pinned_host")

    def gradient(w, x, policy=policy):
        layer = jax.checkpoint(lambda h, w: (jnp.tanh(jnp.tanh(h @ w) @ w), None), policy=policy)
        w = jax.device_put(w, jax.memory.Space.Device)
        return jax.grad(lambda w: jax.lax.scan(layer, x, w)[0].sum())(w)

    w, x = np.random.default_rng(0).normal(size=(2, 4, 4, 4)).astype("f")
    on_host = jax.device_put(w, NamedSharding(mesh, P("d"), memory_kind="pinned_host"))
    result = tpusim.run(gradient, on_host, x[0], precision="highest")
    np.testing.assert_allclose(result.outputs, gradient(w, x[0], None), atol=1e-4)
