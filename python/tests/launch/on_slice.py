"""What a script finds under `tpusim launch --tpu v5e-8`. test_launch.py runs this file there."""

import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback, pallas
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

MIB = 1 << 20


def on(*axes, **options):
    mesh = jax.make_mesh((4, 2), ("x", "y"), axis_types=(AxisType.Auto,) * 2)
    return NamedSharding(mesh, P(*axes), **options)


def hbm_in_use(device=0):
    gc.collect()
    return jax.devices()[device].memory_stats()["bytes_in_use"]


def host_memory():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_devices():
    devices = jax.devices()
    assert (jax.default_backend(), len(devices)) == ("tpu", 8)
    assert {d.device_kind for d in devices} == {"TPU v5 lite"}
    assert [d.coords for d in devices[:3]] == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert devices[0].memory_stats()["bytes_limit"] == 15.75 * 2**30


def test_distributed_initialize_does_nothing():
    jax.distributed.initialize()
    assert jax.distributed.is_initialized()
    assert jax.process_count() == 1
    jax.distributed.shutdown()


@pytest.mark.parametrize(
    "dtype", [bool, np.int8, np.uint16, jnp.bfloat16, np.float32, np.complex64, jnp.int4]
)
def test_arrays_keep_their_values_in_any_order(dtype):
    x = (np.arange(64).reshape(8, 8) % 7).astype(dtype)
    for view in x, x.T, x[::-1, ::2], x[:0], np.broadcast_to(x[0], (8, 8)):
        np.testing.assert_array_equal(jax.device_put(view, on("x", "y")), view)


def test_an_array_is_a_copy_of_the_hosts():
    x = np.zeros(4, np.float32)
    copies = []
    for device in jax.devices():
        x += 1
        copies.append(jax.device_put(x, device))
    assert [float(copy[0]) for copy in copies] == list(range(1, 9))


def test_sharded_product_in_the_order_of_the_mesh():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 16, 16)).astype(np.float32)
    mesh = jax.make_mesh((8,), ("i",), axis_types=(AxisType.Auto,))
    assert [d.id for d in mesh.devices] != list(range(8))
    product = jax.device_put(a, NamedSharding(mesh, P("i"))) @ b
    assert product.sharding.spec[0] == "i"
    np.testing.assert_array_equal(product, a @ b)


def test_shards_of_a_replicated_array_may_differ():
    mesh = on().mesh
    shards = [jax.device_put(np.float32([i]), d) for i, d in enumerate(mesh.devices.flat)]
    x = jax.make_array_from_single_device_arrays((1,), on(), shards)
    each = jax.shard_map(lambda x: x, mesh=mesh, in_specs=P(), out_specs=P(("x", "y")))
    assert jax.jit(each)(x).tolist() == list(range(8))


def test_a_replicated_array_is_stored_once():
    x = np.ones(16 * MIB, np.float32)
    double = jax.jit(lambda x: x * 2).lower(jax.ShapeDtypeStruct(x.shape, "f", sharding=on()))
    double = double.compile()
    before, hbm_before = host_memory(), hbm_in_use(7)
    placed = jax.device_put(x, on())
    doubled = double(placed)
    assert host_memory() - before < 3 * x.nbytes
    assert hbm_in_use(7) - hbm_before == placed.nbytes + doubled.nbytes


def test_donation_frees_the_argument_and_spares_its_copies():
    x = jnp.arange(1024.0)
    elsewhere = jax.device_put(x, jax.devices()[1])
    before = hbm_in_use()
    y = jax.jit(lambda x: x.at[0].set(9), donate_argnums=0)(x)
    assert x.is_deleted()
    assert hbm_in_use() == before
    assert (y[0], elsewhere[0]) == (9, 0)


def test_a_donation_that_no_result_can_use_is_not_taken():
    x = jax.device_put(np.ones((8, 2), np.float32), on("x"))
    compiled = jax.jit(lambda x: x @ x.T, donate_argnums=0).lower(x).compile()
    assert compiled.memory_analysis().alias_size_in_bytes == 0


def test_callbacks_come_in_order_and_may_use_the_slice():
    seen = []

    def note(i, x):
        io_callback(lambda i: seen.append(int(i)), None, i, ordered=True)
        return jax.pure_callback(lambda x: np.asarray(jax.device_put(x, on()) + 1), x, x)

    assert jax.jit(lambda x: jax.lax.fori_loop(0, 3, note, x))(jnp.zeros(2)).tolist() == [3, 3]
    jax.effects_barrier()
    assert seen == [0, 1, 2]


def test_a_callbacks_exception_reaches_the_script():
    with pytest.raises(Exception, match="division by zero"):
        jax.jit(lambda x: jax.pure_callback(lambda x: 1 / 0, x, x))(jnp.zeros(2))


def test_a_pallas_kernel():
    def kernel(x, y):
        y[...] = x[...] + pallas.program_id(0)

    block = pallas.BlockSpec((8, 128), lambda i: (i, 0))
    x = jnp.ones((16, 128), int)
    y = pallas.pallas_call(kernel, x, grid=(2,), in_specs=[block], out_specs=block)(x)
    assert y[:, 0].tolist() == [1] * 8 + [2] * 8


def test_pinned_host_is_outside_hbm():
    before = hbm_in_use()
    x = jax.device_put(np.ones((8, 1024), np.float32), on("x", memory_kind="pinned_host"))
    assert hbm_in_use() == before
    update = jax.jit(lambda x: jax.device_put(x, on("x")) + 1, out_shardings=x.sharding)
    y = update(x)
    assert (y.sharding.memory_kind, hbm_in_use()) == ("pinned_host", before)
    assert np.asarray(y).sum() == 2 * x.size
    assert update.lower(x).compile().memory_analysis().host_argument_size_in_bytes == x.nbytes / 4


def test_analyses():
    x = jax.ShapeDtypeStruct((1024, 512), jnp.bfloat16, sharding=on("x"))
    w = jax.ShapeDtypeStruct((512, 512), jnp.bfloat16, sharding=on())
    compiled = jax.jit(jnp.matmul, donate_argnums=0).lower(x, w).compile()
    memory = compiled.memory_analysis()
    assert memory.argument_size_in_bytes == (256 + 512) * 512 * 2
    assert memory.output_size_in_bytes == memory.alias_size_in_bytes == 256 * 512 * 2
    assert compiled.cost_analysis()["flops"] == 2 * 256 * 512 * 512


def test_bad_calls_raise():
    x = jnp.ones(8)
    with pytest.raises(Exception, match="donate the same buffer twice"):
        jax.jit(lambda a, b: (a + 1, b + 2), donate_argnums=(0, 1))(x, x)
    with pytest.raises(Exception, match="donated in the same call"):
        jax.jit(lambda a, b: a + b, donate_argnums=0)(x, x)
    executable = jax.jit(jnp.sin).lower(x).compile().runtime_executable()
    for arguments, words in [
        ([], "takes 1 argument"),
        ([jnp.ones(9)], r"is f32\[9\], but the program takes f32\[8\]"),
    ]:
        with pytest.raises(Exception, match=words):
            executable.execute_sharded(arguments)
    with pytest.raises(Exception, match=r"unknown_kernel.*on_slice.py|on_slice.py.*unknown_kernel"):
        jax.ffi.ffi_call("unknown_kernel", x)(x)
    assert x.sum() == 8


def test_threads():
    step = jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, x: x + 1, x), donate_argnums=0)

    def count(size):
        x = jax.device_put(np.zeros(8 * size, np.int32), on("x"))
        for _ in range(50):
            x = step(x) + 1
        return x.tolist()

    sizes = [1, 2, 1, 2, 3, 3]
    with ThreadPoolExecutor(len(sizes)) as pool:
        assert list(pool.map(count, sizes)) == [[200] * 8 * size for size in sizes]


def test_many_calls_in_flat_memory():
    step = jax.jit(lambda x, y: x + y, donate_argnums=0)

    def run(calls):
        x = jax.device_put(np.zeros((8, 64), np.int32), on("x"))
        for _ in range(calls):
            x = step(x, np.int32(1))
        assert x[0, 0] == calls
        return host_memory(), hbm_in_use()

    run(100)
    host_before, hbm_before = run(1000)
    host_after, hbm_after = run(10_000)
    assert host_after - host_before < MIB
    assert hbm_after == hbm_before


def test_ctrl_c_ends_a_call_and_the_script_goes_on():
    endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0] < 2, jnp.sin, x))
    endless(jnp.full(4096, 2.0))
    x = jnp.zeros(4096)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless(x).block_until_ready()
    assert endless(x + 3)[0] == 3
