"""Functions that name a mesh."""

import json
import runpy
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim
from tpusim import Dim, Mask, PerReplica, Ragged

AUTO = jax.make_mesh((4, 2), ("data", "model"), axis_types=(AxisType.Auto,) * 2)
EXPLICIT = jax.make_mesh((4, 2), ("data", "model"), axis_types=(AxisType.Explicit,) * 2)
ROWS = NamedSharding(AUTO, P("data"))

LENGTHS = np.array([6, 3, 5, 2, 1])  # No mesh axis divides five rows.
MASK = np.arange(6) < LENGTHS[:, None]
X = np.random.default_rng(0).normal(size=(5, 6, 4)).astype("f") * MASK[..., None]
W = np.random.default_rng(1).normal(size=(4, 8)).astype("f")


def plain(w, x, mask):
    y = jnp.tanh(x @ w + 1)
    return y, jnp.where(mask[..., None], y, 0).sum() / mask.sum()


def constrained(w, x, mask):
    return plain(w, jax.lax.with_sharding_constraint(x, ROWS), mask)


def on_abstract_mesh(w, x, mask):
    mesh = AbstractMesh((8,), ("d",), (AxisType.Auto,))
    return plain(w, jax.lax.with_sharding_constraint(x, NamedSharding(mesh, P("d"))), mask)


def resharded(w, x, mask):
    return plain(w, *jax.sharding.reshard((x, mask), P("data")))


def mapped(w, x, mask):
    @jax.shard_map(mesh=AUTO, in_specs=P("data"), out_specs=(P("data"), P()))
    def local(x, mask):
        y = jnp.tanh(x @ w + 1)
        total, count = jax.lax.psum((jnp.where(mask[..., None], y, 0).sum(), mask.sum()), "data")
        return y, total / count

    return local(x, mask)


WAYS = {
    "constraint": (constrained, W, None),
    "abstract mesh": (on_abstract_mesh, W, None),
    "in_shardings": (jax.jit(plain, in_shardings=(None, ROWS, ROWS)), W, None),
    "sharded array": (plain, jax.device_put(W, NamedSharding(AUTO, P(None, "model"))), None),
    "set_mesh": (plain, W, AUTO),
    "explicit": (resharded, W, EXPLICIT),
    "shard_map": (mapped, W, None),
}


def batch():
    words = Dim(per_row=LENGTHS)
    return Ragged(X, {1: words}), Mask(words)


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_name_a_mesh_runs_on_its_cores(way):
    function, w, mesh = WAYS[way]
    with jax.set_mesh(mesh):
        result = tpusim.run(function, w, *batch(), precision="highest")
        tpusim.check(function, w, *batch()).assert_clean()
        assert tpusim.estimate(function, w, *batch()).json["replicas"] == 8
    y, mean = plain(W, X, MASK)
    assert "8 partitions" in repr(result)
    np.testing.assert_allclose(result.outputs[0], y * MASK[..., None], atol=1e-6, strict=True)
    np.testing.assert_allclose(result.outputs[1], mean, rtol=1e-5)


def test_a_leak_is_found_and_replayed(tmp_path):
    def leaky(w, x, mask):
        y, _ = constrained(w, x, mask)
        return y.sum() / mask.sum()

    result = tpusim.check(leaky, W, *batch())
    line = leaky.__code__.co_firstlineno + 2
    assert result.findings[0].source.endswith(f"test_meshes.py:{line}")
    command = ["tpusim", "check", result.save(tmp_path), "--json"]
    replay = subprocess.run(command, capture_output=True, check=False)
    assert (replay.returncode, json.loads(replay.stdout)) == (1, result.json)


def test_estimate_counts_shards_and_donations():
    size = 1 << 16
    sharding = NamedSharding(AUTO, P("data", "model"))
    w = jax.ShapeDtypeStruct((size, size), "f", sharding=sharding)
    step = jax.jit(lambda w, x, mask: w * jnp.where(mask[..., None], x, 0).sum(), donate_argnums=0)
    shard = 4 * size * size // 8
    assert shard <= tpusim.estimate(step, w, *batch(), carry=1).peak_bytes < 1.1 * shard


def test_a_slice_does_not_deal_out_the_batch_of_a_function_with_a_mesh():
    def microbatches(x):
        return jax.lax.with_sharding_constraint(x, ROWS).reshape(2, 8).sum(1)

    result = tpusim.run(microbatches, tpusim.Split(np.arange(16)), tpu="v5e-16")
    assert result.outputs.tolist() == [28, 92]


def test_mistakes_are_named():
    assert tpusim.run(constrained, W, *batch(), replicas=8).replicas == 1
    with pytest.raises(tpusim.Error, match="replicas=2, but the mesh has 8"):
        tpusim.run(constrained, W, *batch(), replicas=2)
    with pytest.raises(tpusim.Error, match="8 devices, but v5e-4 has 4"):
        tpusim.run(constrained, W, *batch(), tpu="v5e-4")
    with pytest.raises(tpusim.Error, match="sees the whole batch"):
        tpusim.run(constrained, W, PerReplica([X, X]), MASK)


def test_an_fsdp_decoder_trains_to_jaxs_losses():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/train_fsdp.py"))
    data = example["documents"](91)
    result = example["train_in_tpusim"](*data)
    losses = example["train_in_jax"](*data)
    np.testing.assert_allclose(result.outputs[1], losses, rtol=1e-4)
    assert losses[-1] < 0.8 * losses[0]
    assert result.compilations == 2
