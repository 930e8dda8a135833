"""Complex numbers and the types of ml_dtypes: from Python, from files, and in each command."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import tpusim

SMALL = [name for name in dir(ml_dtypes) if name.startswith(("float4", "float8", "int4", "uint4"))]


def echo(source, **more):
    return {"replicas": 1, "inputs": [{"name": "x", "value": source, **more}], "outputs": ["x"]}


def cast(values, dtype):
    program = [{"name": "y", "op": "Cast", "inputs": ["x"], "dtype": dtype}]
    return tpusim.run(echo(values) | {"program": program, "outputs": ["y"]}).outputs["y"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SMALL)
def test_conversions_have_the_bits_of_ml_dtypes(name):
    codes = np.arange(16 if "8" not in name[:6] else 256, dtype=np.uint8).view(name)
    np.testing.assert_array_equal(cast(codes, "f32").ravel(), codes.astype(np.float32))
    if name.startswith("float"):
        # Every bf16, which holds each tie, and its two neighbours in f32.
        bits = np.arange(1 << 16, dtype=np.uint32) << 16
        wide = np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)
        wide = wide[(np.abs(wide) >= np.finfo(np.float32).tiny) | (wide == 0)]
        got, want = cast(wide, name).ravel(), wide.astype(name)
        np.testing.assert_array_equal(got.view(np.uint8), want.view(np.uint8))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "int4", "complex64"])
def test_numpy_files_are_read_as_they_were_saved(name, tmp_path):
    array = np.array([1, -2, 4]).astype(name)
    np.save(tmp_path / "x.npy", array)
    np.savez(tmp_path / "x.npz", a=array)
    for file in ("x.npy", "x.npz"):
        got = tpusim.run(echo({"file": str(tmp_path / file)}, dtype=name)).outputs["x"]
        assert got.dtype == array.dtype and got.tobytes() == array.tobytes()


def test_a_run_leaves_subnormals_alone_in_this_process():
    assert tpusim.run(lambda x: x * x, np.float32([1e-20])).outputs == 0
    assert np.float32(1e-20) * np.float32(1e-20) > 0


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (7, 3), (3, 7), (40, 40)])
def test_factorizations_multiply_back(shape, dtype):
    parts = np.random.default_rng(0).normal(size=(2, 2, *shape))
    a = (parts[0] + (1j * parts[1] if dtype == np.complex64 else 0)).astype(dtype)

    def rebuilt(a):
        q, r = jnp.linalg.qr(a)
        p, lower, upper = jax.vmap(jax.scipy.linalg.lu)(a)
        gram = a @ a.mT.conj() + jnp.eye(shape[0])
        values, vectors = jnp.linalg.eigh(gram)
        root = jnp.linalg.cholesky(gram)
        spectral = vectors * values[:, None] @ vectors.mT.conj()
        return [q @ r - a, p @ lower @ upper - a, spectral - gram, root @ root.mT.conj() - gram]

    for error in tpusim.run(rebuilt, a, precision="highest").outputs:
        assert np.abs(error).max() < 1e-3


@pytest.mark.parametrize("dtype", [np.complex64, jnp.float8_e4m3fn, jnp.float4_e2m1fn, jnp.int4])
def test_check_and_estimate_take_a_ragged_input_of_each_kind(dtype):
    wide = np.complex64 if dtype == np.complex64 else np.float32
    time = tpusim.Dim(per_row=[4, 2, 3])
    x = tpusim.Ragged(np.arange(12).reshape(3, 4).clip(1, 4).astype(dtype), {1: time})

    def total(x, lengths, is_masked):
        y = jnp.sin(x.astype(wide) / 1000)
        return jnp.where(is_masked and jnp.arange(x.shape[1]) >= lengths[:, None], 0, y).sum(1)

    arguments = x, tpusim.SizeOf(time)
    assert tpusim.check(lambda x, n: total(x, n, True), *arguments).verdict == "clean"
    leak = tpusim.check(lambda x, n: total(x, n, False), *arguments)
    assert (leak.verdict, leak.findings[0].opcode) == ("leak", "reduce")
    assert tpusim.estimate(lambda x, n: total(x, n, True), *arguments).step_seconds > 0
