"""Pallas kernels, against JAX's interpret mode."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import flash_attention, megablox
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import tpusim
from tpusim import Dim, Mask, Ragged


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("f") / 4


def assert_runs_as(function, oracle, *arguments):
    got = tpusim.run(function, *arguments, precision="highest").outputs
    for a, b in zip(
        jax.tree.leaves(got), jax.tree.leaves(jax.jit(oracle)(*arguments)), strict=True
    ):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def with_gradients(attend):
    return jax.value_and_grad(lambda *arrays: jnp.square(attend(*arrays)).sum(), (0, 1, 2))


def test_splash_attention_on_four_devices():
    mesh = jax.make_mesh((4,), ("data",), axis_types=(AxisType.Auto,))
    mask = splash.MultiHeadMask([splash.CausalMask((256, 256))] * 2)

    def loss(interpret):
        kernel = splash.make_splash_mha_single_device(mask, interpret=interpret)
        specs = {"in_specs": P("data"), "out_specs": P("data"), "check_vma": False}
        return with_gradients(jax.shard_map(jax.vmap(kernel), mesh=mesh, **specs))

    assert_runs_as(loss(False), loss(True), *normal(3, 4, 2, 256, 128))


def test_flash_attention():
    kernel = functools.partial(flash_attention.flash_attention, causal=True)
    oracle = functools.partial(flash_attention.mha_reference_no_custom_vjp, causal=True)
    assert_runs_as(with_gradients(kernel), with_gradients(oracle), *normal(3, 1, 1, 256, 128))


def test_grouped_matmul():
    def loss(product):
        return jax.value_and_grad(lambda *a: jnp.square(product(*a)).sum(), (0, 1))

    sizes = np.array([100, 0, 156], np.int32)
    arguments = normal(256, 128), normal(3, 128, 128), sizes
    assert_runs_as(loss(megablox.gmm), loss(jax.lax.ragged_dot), *arguments)


def running_sum(order, x):
    def kernel(order, block, out, total):
        @pl.when(pl.program_id(0) == 0)
        def _():
            total[...] = jnp.zeros_like(total)

        total[...] += block[...]
        out[...] = total[...]

    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(len(order),),
        in_specs=[pl.BlockSpec((8, 128), lambda i, order: (order[i], 0))],
        out_specs=pl.BlockSpec((8, 128), lambda i, order: (i, 0)),
        scratch_shapes=[pltpu.VMEM((8, 128), x.dtype)],
    )
    out = jax.ShapeDtypeStruct(x.shape, x.dtype, manual_axis_type=jax.typeof(x).manual_axis_type)
    return pl.pallas_call(kernel, out, grid_spec=grid)(order, x)


def test_a_kernel_with_scratch_and_scalar_prefetch():
    def oracle(order, x):
        return x.reshape(3, 8, 128)[order].cumsum(0).reshape(x.shape)

    order = np.array([2, 0, 1], np.int32)
    assert_runs_as(running_sum, oracle, order, normal(24, 128))
    mesh = jax.make_mesh((2,), ("d",), axis_types=(AxisType.Auto,))
    specs = {"mesh": mesh, "in_specs": (P(), P("d")), "out_specs": P("d")}
    on_mesh = [jax.shard_map(f, **specs) for f in (running_sum, oracle)]
    assert_runs_as(*on_mesh, order, normal(48, 128))


def test_a_kernel_that_copies_by_itself_and_prints(capsys):
    def kernel(x, out, buffer, semaphore):
        pltpu.async_copy(x.at[pl.ds(8, 8)], buffer, semaphore).wait()
        pl.debug_print("first {}", buffer[0, 0])
        out[...] = pltpu.roll(buffer[...], 1, 1)

    x = np.arange(16 * 128, dtype="f").reshape(16, 128)
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((8, 128), x.dtype),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[pltpu.VMEM((8, 128), x.dtype), pltpu.SemaphoreType.DMA],
    )
    np.testing.assert_array_equal(tpusim.run(call, x).outputs, np.roll(x[8:], 1, 1))
    assert capsys.readouterr().out == "first 1024.0\n"


def test_a_kernel_that_cannot_run_is_refused_by_name_and_line_but_estimated():
    def draw(out):
        pltpu.prng_seed(1)
        out[...] = pltpu.prng_random_bits(out.shape)

    def function():
        cost = pl.CostEstimate(flops=10**9, transcendentals=0, bytes_accessed=4096)
        return pl.pallas_call(draw, jax.ShapeDtypeStruct((8, 128), "int32"), cost_estimate=cost)()

    line = function.__code__.co_firstlineno + 2
    with pytest.raises(tpusim.Error, match=f"test_pallas.py:{line}.*kernel 'draw'.*prng_seed"):
        tpusim.run(function)
    assert max(op["flops"] for op in tpusim.estimate(function).json["instructions"]) == 10**9


@pytest.mark.parametrize("masked", [True, False])
def test_check_finds_a_missing_mask(masked):
    def encode(x, mask):
        full = splash.MultiHeadMask([splash.FullMask((x.shape[1],) * 2)])
        kernel = splash.make_splash_mha_single_device(full)

        def attend(x, ids):
            return kernel(x, x, x, splash.SegmentIds(ids, ids) if masked else None)

        y = jax.vmap(attend)(x[:, None], mask.astype(jnp.int32))[:, 0]
        return jnp.where(mask[..., None], y, 0).sum(1)

    words = Dim({"multiple_of": 128}, per_row=[100, 37])
    result = tpusim.check(encode, Ragged(normal(2, 100, 128), {1: words}), Mask(words))
    if masked:
        result.assert_clean()
    else:
        assert result.findings[0].kind == "values"
        assert result.findings[0].source.endswith(
            f"test_pallas.py:{encode.__code__.co_firstlineno + 5}"
        )


def test_a_kernel_on_a_mesh_of_tensor_cores():
    if hasattr(pltpu, "TensorCoreMesh"):
        cores = pltpu.TensorCoreMesh(axis_name="core", num_cores=1)
    else:
        cores = pltpu.create_tensorcore_mesh("core", num_cores=1)

    def kernel(x, out, buffer):
        pltpu.sync_copy(x, buffer)
        buffer[...] += 1
        pltpu.sync_copy(buffer, out)

    def function(x):
        return pl.kernel(kernel, x, mesh=cores, scratch_types=[pltpu.VMEM((8, 128), x.dtype)])(x)

    assert_runs_as(function, lambda x: x + 1, normal(8, 128))
