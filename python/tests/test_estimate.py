"""What `estimate` makes of the programs that JAX really writes."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim

Array = jax.ShapeDtypeStruct
MESH = AbstractMesh((4,), ("d",), axis_types=(AxisType.Auto,))


def sharded(shape, dtype, *axes, **memory):
    return Array(shape, dtype, sharding=NamedSharding(MESH, P(*axes), **memory))


@pytest.mark.parametrize(
    ("mask", "blocks"),
    [
        (splash.FullMask((512, 512)), 16),
        (splash.CausalMask((512, 512)), 10),
        (splash.LocalMask((512, 512), (64, 0), 0), 7),
    ],
)
def test_sharded_splash_attention_pays_for_the_blocks_in_its_mask(mask, blocks):
    kernel = splash.make_splash_mha_single_device(splash.MultiHeadMask([mask] * 2))
    specs = {"in_specs": P("d"), "out_specs": P("d"), "check_vma": False}
    attend = jax.jit(jax.shard_map(jax.vmap(kernel), mesh=MESH, **specs))
    q = sharded((4, 2, 512, 128), "bfloat16", "d")
    cost = tpusim.estimate(attend, q, q, q, tpu="v5e-4").json
    assert cost["matrix_flops"] == 2 * blocks * 4 * 128**3
    assert cost["unpriced"] == []


def test_a_kernel_fetches_a_block_again_only_when_it_has_changed():
    def multiply(x, w, out):
        out[...] = x[...] @ w[...]

    def product(x, w):
        rows = pl.BlockSpec((128, 256), lambda i, j: (i, 0))
        columns = pl.BlockSpec((256, 128), lambda i, j: (0, j))
        tile = pl.BlockSpec((128, 128), lambda i, j: (i, j))
        out = Array((512, 512), x.dtype)
        specs = {"in_specs": [rows, columns], "out_specs": tile}
        return pl.pallas_call(multiply, out, grid=(4, 4), **specs)(x, w)

    x, w = Array((512, 256), "float32"), Array((256, 512), "float32")
    kernel = max(tpusim.estimate(product, x, w).json["instructions"], key=lambda op: op["flops"])
    assert kernel["flops"] == 2 * 512 * 256 * 512
    assert kernel["bytes"] == 4 * (x.size + 4 * w.size + 512 * 512)

    whole = pl.pallas_call(multiply, Array((512, 512), "float32"))
    assert tpusim.estimate(whole, x, w).json["matrix_flops"] == kernel["flops"]


def test_offloaded_residuals_leave_hbm_and_use_the_host_link():
    def cost(policy):
        layer = jax.checkpoint(lambda h, w: (h + jnp.tanh(h @ w), None), policy=policy)
        gradient = jax.grad(lambda w, x: jax.lax.scan(layer, x, w)[0].sum())
        return tpusim.estimate(gradient, Array((16, 128, 128), "f"), Array((8192, 128), "f"))

    policies = jax.checkpoint_policies
    kept = cost(policies.dots_with_no_batch_dims_saveable)
    offloaded = cost(policies.offload_dot_with_no_batch_dims("device", "pinned_host"))
    stack = 16 * 8192 * 128 * 4
    assert kept.peak_bytes - offloaded.peak_bytes == pytest.approx(stack, rel=0.15)
    moves = [op for op in offloaded.json["instructions"] if op["bound"] == "host"]
    assert sum(op["bytes"] for op in moves) == 2 * stack
    assert kept.json["time"]["host"] == 0 < offloaded.json["time"]["host"]
    assert offloaded.mfu < kept.mfu


def test_an_argument_in_pinned_host_memory_is_not_in_hbm():
    def step(w, momentum):
        return w + jax.device_put(momentum, jax.memory.Space.Device)

    w = sharded((4096, 128), "float32", "d")
    momentum = sharded(w.shape, w.dtype, "d", memory_kind="pinned_host")
    cost = tpusim.estimate(jax.jit(step), w, momentum, tpu="v5e-4").json
    assert cost["hbm"]["arguments"]["bytes"] == 1024 * 128 * 4
    assert cost["time"]["host"] > 0


def test_a_sharded_ragged_dot_costs_one_product():
    specs = {"in_specs": (P("d"), P(), P("d")), "out_specs": P("d"), "check_vma": False}
    product = jax.jit(jax.shard_map(jax.lax.ragged_dot, mesh=MESH, **specs))
    x, sizes = sharded((1024, 128), "bfloat16", "d"), sharded((32,), "int32", "d")
    cost = tpusim.estimate(product, x, sharded((8, 128, 128), "bfloat16"), sizes, tpu="v5e-4")
    assert cost.json["matrix_flops"] == 2 * 256 * 128 * 128


def test_a_loop_that_only_data_ends_is_counted_once():
    cost = tpusim.estimate(lambda key: jax.random.poisson(key, 3.0, (4,)), jax.random.key(0))
    assert cost.step_seconds < 1e-3
    assert cost.json["unpriced"]
