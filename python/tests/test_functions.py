"""JAX functions and pytrees."""

import inspect
import json
import pickle
import runpy
import subprocess
from collections import UserDict
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.training.train_state import TrainState
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

import tpusim
from tpusim import Dim, Mask, PerReplica, PerStep, Ragged, SizeOf, Split

ROOT = Path(__file__).parents[2]
RANDOM = np.random.default_rng(0)


def line_of(source, text: str) -> int:
    lines, first = inspect.getsourcelines(source)
    return first + next(i for i, line in enumerate(lines) if text in line)


def test_every_row_is_seen_once_and_in_order():
    def eval_step(params, batch, mask):
        scores = batch["x"] @ params["w"]
        hits = jnp.where(mask, scores.argmax(-1) == batch["y"], 0).sum()
        return scores, jax.lax.psum(hits, "batch")

    # The scores' width equals the padded rows, and must not be taken for them.
    params = {"w": RANDOM.normal(size=(4, 128))}
    data = {"x": RANDOM.normal(size=(10_007, 4)), "y": RANDOM.integers(128, size=10_007)}
    rows = Dim(batch=1024)
    result = tpusim.run(
        eval_step,
        params,
        Split(data, rows),
        Mask(rows),
        precision="highest",
        collect=("concat", "sum"),
    )
    scores, hits = result.outputs
    np.testing.assert_allclose(scores, data["x"] @ params["w"], atol=1e-5)
    assert hits == (scores.argmax(-1) == data["y"]).sum() > 0
    assert (result.replicas, result.compilations) == (8, 1)


def test_each_bucket_is_lowered_and_state_is_carried():
    def step(state, x, count):
        return {"sum": state["sum"] + x.sum(), "seen": state["seen"] + count}, x + 1, len(x)

    n = Dim({"buckets": [4, 8, 16]})
    steps = [PerReplica([np.ones(a), np.ones(b)]) for a, b in [(1, 3), (7, 0), (2, 4)]]
    result = tpusim.run(step, {"sum": 0.0, "seen": 0}, PerStep(steps, {0: n}), SizeOf(n), carry=1)
    state, shifted, padded = result.on(0)
    assert (state, shifted.tolist(), padded) == ({"sum": 10, "seen": 10}, [2, 2], 4)
    assert result.compilations == 2


def test_rows_have_their_own_lengths():
    words = Dim(per_row=[2, 3, 1])
    tokens = Ragged(np.arange(9).reshape(3, 3), {1: words}, pad_value=-1)
    shifted, lengths = tpusim.run(
        lambda x, n: (x + 10, n), tokens, SizeOf(words), replicas=2, collect="concat"
    ).outputs
    assert shifted.tolist() == [[10, 11, 0], [13, 14, 15], [16, 0, 0]]
    assert lengths.tolist() == [2, 3, 1]


def test_rows_from_other_replicas_are_not_cut_to_this_ones_size():
    def exchange(x):
        return jax.lax.all_gather(x, "i"), jax.lax.ppermute(x, "i", [(0, 1), (1, 0)])

    result = tpusim.run(exchange, Split([1, 2, 3]), replicas=np.int64(2), shapes={"out[1]": None})
    assert [array.tolist() for array in result.on(1)] == [[[1, 2], [3, 0]], [1, 2]]


def test_a_sum_by_position_is_not_cut_to_one_replicas_size():
    def totals(x):
        pooled = jax.lax.psum(x, "i")
        return jax.nn.relu(pooled), x - pooled, jnp.full_like(x, jax.lax.psum(x.sum(), "i"))

    result = tpusim.run(totals, PerReplica([[1], [2, 3, 4]]))
    assert [array.tolist() for array in result.on(0)] == [[3, 3, 4], [-2], [10]]


@pytest.mark.parametrize("key", [jax.random.key(3), jax.random.PRNGKey(3)])
def test_keys_draw_what_jax_draws(key):
    def draw(key, unused):
        return jax.random.split(key)[0], jax.random.bits(key, (3,))

    _, bits = tpusim.run(draw, key, np.ones(2), carry=1, steps=2).outputs
    np.testing.assert_array_equal(bits, draw(draw(key, 0)[0], 0)[1])


class Tagger(nn.Module):
    masked: bool

    @nn.compact
    def __call__(self, tokens, mask):
        x = nn.Embed(50, 16)(tokens)
        mask = mask[:, None, None, :] if self.masked else None
        x += nn.MultiHeadAttention(num_heads=2)(nn.LayerNorm()(x), mask=mask)
        return nn.Dense(1)(nn.Dropout(0.1, deterministic=False)(x))[..., 0]


def check_training(masked: bool) -> tpusim.Check:
    model, adam, key = Tagger(masked), optax.adam(1e-2), jax.random.key(0)

    def train_step(state, batch, key):
        def loss(params):
            scores = model.apply(params, batch["tokens"], batch["mask"], rngs={"dropout": key})
            return jnp.where(batch["mask"], scores**2, 0).sum()

        count = jax.lax.psum(batch["mask"].sum(), "i")
        value, grads = jax.lax.psum(jax.value_and_grad(loss)(state["params"]), "i")
        updates, moments = adam.update(jax.tree.map(lambda g: g / count, grads), state["adam"])
        return {
            "params": optax.apply_updates(state["params"], updates),
            "adam": moments,
        }, value / count

    tokens = RANDOM.integers(50, size=(5, 8))
    params = model.init(key, tokens, tokens >= 0)
    words = Dim(per_row=[8, 2, 5, 7, 1])
    batch = {"tokens": Ragged(tokens, {1: words}), "mask": Mask(words)}
    return tpusim.check(
        train_step, {"params": params, "adam": adam.init(params)}, batch, key, replicas=2
    )


def test_a_masked_training_step_is_clean():
    check_training(masked=True).assert_clean()


def test_a_leak_is_named_by_line_and_by_path_and_can_be_replayed(tmp_path):
    result = check_training(masked=False)
    finding = next(f for f in result.findings if f.kind == "values")
    assert finding.source.endswith(f"test_functions.py:{line_of(Tagger, 'MultiHeadAttention')}")
    assert finding.input == "batch['tokens']"
    with pytest.raises(AssertionError, match=r"state\['"):
        result.assert_clean()
    command = ["tpusim", "check", result.save(tmp_path), "--json"]
    replay = subprocess.run(command, capture_output=True, check=False)
    assert (replay.returncode, json.loads(replay.stdout)) == (1, result.json)


def test_a_mean_of_means_and_a_mean_over_the_bound_are_found():
    def mean_of_means(x, mask):
        return jax.lax.pmean(jnp.where(mask, x, 0).sum() / jnp.maximum(mask.sum(), 1), "i")

    rows = Dim()
    arguments = Split(RANDOM.normal(size=8), rows), Mask(rows)
    assert [f.kind for f in tpusim.check(mean_of_means, *arguments, replicas=2).findings] == [
        "split"
    ]
    result = tpusim.check(lambda x, mask: jnp.where(mask, x, 0).mean(), *arguments)
    assert [f.kind for f in result.findings] == ["bound"]


def test_assert_clean_fails_on_a_test_that_could_not_be_set_up():
    def with_positions(x, mask):
        return jnp.where(mask, x + jnp.arange(4), 0).sum(-1)

    words = Dim(per_row=[4, 2], name="words")
    result = tpusim.check(with_positions, Ragged(np.ones((2, 4)), {1: words}), Mask(words))
    assert result.verdict == "clean"
    with pytest.raises(AssertionError, match="no larger 'words'"):
        result.assert_clean()
    result.assert_clean(allow_skipped=["bound"])


def test_estimate_partitions_a_sharded_step():
    mesh = AbstractMesh((8, 8), ("data", "model"))

    def spec(shape, *axes):
        return jax.ShapeDtypeStruct(
            shape, jnp.bfloat16, sharding=NamedSharding(mesh, PartitionSpec(*axes))
        )

    def step(w, x):
        return w - jax.grad(lambda w: jnp.tanh(x @ w).sum())(w)

    size = 1 << 17  # The whole of w takes 32 GiB, twice what a device has.
    cost = tpusim.estimate(
        jax.jit(step, donate_argnums=0),
        spec((size, size), "data", "model"),
        spec((512, size), "data"),
        tpu="v5e-64",
    )
    assert cost.fits
    assert cost.peak_bytes >= 2 * size * size // 64
    assert any(op["bound"] == "ici" for op in cost.json["instructions"])
    whole = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in [(size, size), (512, size)]]
    assert not tpusim.estimate(step, *whole, tpu="v5e-64").fits


def test_estimate_needs_only_shapes_for_ragged_data():
    words = Dim({"buckets": [128, 512]}, per_row=[100, 90, 400, 7], batch=2)
    x = Ragged(jax.ShapeDtypeStruct((4, 512, 64), "float32"), {1: words})
    cost = tpusim.estimate(lambda x: jax.lax.psum(x.sum(), "i"), x, replicas=2)
    assert len(cost.json["compilations"]) == 2


def test_two_dimensions_of_one_size_are_told_apart():
    rows, words = Dim(4), Dim(4, sizes=[3, 1])
    result = tpusim.run(jnp.outer, Split([1, 2, 3, 4], rows), Mask(words))
    assert [array.shape for array in result.outputs.arrays] == [(2, 3), (2, 1)]


def test_an_axis_that_is_twice_a_dimension_is_not_taken_for_another():
    def doubled(x, mask):
        return jnp.tile(x, 2)

    result = tpusim.run(doubled, Split([1, 2, 3, 4]), Mask(Dim(sizes=[8, 1])), replicas=2)
    assert result.on(1).tolist() == [3, 4, 3, 4]
    result = tpusim.run(doubled, Split([1, 2, 3, 4]), Mask(Dim(sizes=[4, 1])), replicas=2)
    assert result.on(1).tolist() == [3, 4, 3, 4]


def test_linear_algebra_and_debug_prints_run():
    def noisy(x):
        jax.debug.print("{}", x)
        return x + 1

    a, b = np.array([[3.0, 1], [1, 2]]), np.array([9.0, 8])
    solved = tpusim.run(jnp.linalg.solve, a, b, precision="highest").outputs
    np.testing.assert_allclose(solved, [2, 3], rtol=1e-6)
    assert tpusim.run(noisy, 1).outputs == 2


def test_dropout_hides_no_mean_over_the_bound():
    def step(x, mask, key):
        kept = jnp.where(mask & jax.random.bernoulli(key, 0.5, x.shape), x, 0)
        return {"mean": kept.mean(), "sum": kept.sum()}

    rows = Dim()
    result = tpusim.check(step, Split(np.arange(5.0), rows), Mask(rows), jax.random.key(0))
    assert [(f.kind, f.output) for f in result.findings] == [("bound", "out['mean']")]
    assert not result.left_out


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((1.0, "train"), {}, "y is a str"),
        (({"a": 1.0}, 1.0), {"carry": 1}, "not a pytree like x"),
        ((1.0, 1.0), {"carry": -1}, "carry=-1"),
        ((Split(np.ones(3)), Split(np.ones(2))), {}, r"y.*'rows' has size 2, but 3"),
        ((Split([[1, 2], [3]]), 1.0), {}, "x is not rectangular"),
        ((1.0, 1.0), {"collect": ("sum", "sum")}, "not a prefix"),
        ((1.0, [1.0]), {"shapes": {"out": [Dim()]}}, "an argument's Dim"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(tpusim.Error, match=message):
        tpusim.run(lambda x, y: jnp.asarray(y), *arguments, **options)


def test_the_packed_example_runs_over_an_edge(capsys):
    runpy.run_path(str(ROOT / "python/examples/check_a_batch.py"))
    assert "check_a_batch.py:15: packing" in capsys.readouterr().out


def test_the_example_names_its_planted_leak(capsys):
    example = ROOT / "python/examples/find_a_leak.py"
    runpy.run_path(str(example))
    lines = example.read_text().splitlines()
    planted = 1 + next(i for i, line in enumerate(lines) if "The leak" in line)
    assert f"find_a_leak.py:{planted}: values" in capsys.readouterr().out


def test_per_step_takes_a_loaders_batches():
    def loader():
        for n in 4, 7:
            yield UserDict(x=np.ones((2, n), "f"), mask=np.ones((2, n), bool), y=np.array([n, 0]))

    def total(batch):
        return jnp.where(batch["mask"], batch["x"], 0).sum() + batch["y"].sum()

    assert tpusim.run(total, PerStep(loader()), collect="sum").outputs == 3 * (4 + 7)
    tpusim.check(total, PerStep(loader())).assert_clean()
    pairs = [PerReplica([(np.ones(n), 3.0), (np.ones(1), 2.0)]) for n in (2, 4)]
    assert tpusim.run(lambda pair: pair[0].sum() * pair[1], PerStep(pairs)).on(0) == 12
    with pytest.raises(tpusim.Error, match="entry 1 is"):
        tpusim.run(total, PerStep([{"x": 1}, {"y": 1}]))


@pytest.mark.parametrize("size", [20_000, 100_000])
def test_captured_arrays_do_not_shift_the_arguments(size, tmp_path):
    edges = RANDOM.integers(4, size=size, dtype=np.int32)

    def gather(x, weight):
        table = np.arange(len(x) * size, dtype=np.int32)  # Another for each bucket.
        return jax.lax.psum(x[edges].sum() * weight + jnp.asarray(table)[-1], "i")

    steps = PerStep([np.arange(4), np.arange(7)], {0: Dim({"buckets": [4, 8]})})
    result = tpusim.run(gather, steps, 2, replicas=2, collect="sum")
    assert result.outputs == 2 * (4 * edges.sum() + 12 * size - 2)
    assert tpusim.run(result.save(tmp_path)).outputs["out"] == result.outputs


def test_a_captured_mask_of_infinities_does_not_hide_a_nan():
    bias = np.where(np.arange(100_000) < 5, -np.inf, 0).astype("f")

    def attend(x, mask):
        return jax.nn.softmax(jnp.where(mask, x, 0).sum() + jnp.asarray(bias)[:5])

    rows = Dim()
    assert tpusim.check(attend, Split(np.ones(3), rows), Mask(rows)).findings[0].kind == "nan"


def test_python_numbers_and_static_arguments_are_as_under_jit():
    scale = jax.jit(lambda x, by, mode: x * by if mode == "scale" else x, static_argnums=2)
    result = tpusim.run(scale, jnp.ones(2, jnp.bfloat16), 3.0, "scale").outputs
    assert (result.dtype, result.tolist()) == (jnp.bfloat16, [3, 3])


def test_results_pickle_though_their_pytrees_hold_closures(tmp_path):
    def step(state, x):
        return state.apply_gradients(grads={"w": jnp.sum(x)})

    state = TrainState.create(apply_fn=lambda: 0, params={"w": 1.0}, tx=optax.sgd(0.5))
    arguments = step, state, Split(np.ones(3, "f"))
    results = [command(*arguments) for command in (tpusim.run, tpusim.check, tpusim.estimate)]
    for result in [*results, tpusim.buckets([1, 2, 3])]:
        copy = pickle.loads(pickle.dumps(result))
        assert (repr(copy), copy.html) == (repr(result), result.html)
    copy = pickle.loads(pickle.dumps(results[0]))
    assert copy.outputs.params == copy.on(0).params == {"w": -0.5}
    assert tpusim.run(copy.save(tmp_path)).outputs["state.step"] == 1
