"""Flax NNX and Equinox objects as arguments."""

import pickle

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tpusim
from tpusim import Dim, Mask, Ragged

LENGTHS = np.array([6, 3, 5, 2])
MASK = np.arange(6) < LENGTHS[:, None]
X = np.random.default_rng(0).normal(size=(4, 6, 4)).astype("f") * MASK[..., None]


@pytest.fixture
def nnx():
    return pytest.importorskip(
        "flax.nnx", reason="this Flax's NNX needs an older JAX", exc_type=(ImportError)
    )


def batch():
    words = Dim(per_row=LENGTHS)
    return Ragged(X, {1: words}), Mask(words)


def masked_error(y, mask):
    return jnp.where(mask[..., None], (y - 1) ** 2, 0).sum() / mask.sum()


def linear_with_sgd(nnx):
    model = nnx.Linear(4, 4, rngs=nnx.Rngs(0))
    return model, nnx.Optimizer(model, optax.sgd(0.1, 0.9), wrt=nnx.Param)


@pytest.mark.parametrize("jitted", [False, True])
def test_state_that_is_updated_in_place_is_carried_and_returned(nnx, jitted):
    def step(model, optimizer, x, mask):
        loss, grads = nnx.value_and_grad(lambda model: masked_error(model(x), mask))(model)
        optimizer.update(model, grads)
        return loss

    step = nnx.jit(step) if jitted else step
    model, optimizer = linear_with_sgd(nnx)
    result = tpusim.run(step, model, optimizer, *batch(), steps=3, precision="highest")
    result = pickle.loads(pickle.dumps(result))
    assert optimizer.step[...] == 0
    losses = [step(model, optimizer, X, MASK) for _ in range(3)]
    np.testing.assert_allclose(result.outputs, losses[-1], rtol=1e-5)
    np.testing.assert_allclose(result.state["model"](X), model(X), atol=1e-5)
    assert result.state["optimizer"].step[...] == 3
    tpusim.check(step, model, optimizer, *batch()).assert_clean()
    assert tpusim.estimate(step, model, optimizer, X, MASK).step_seconds > 0


def test_a_leak_into_state_alone_is_found(nnx):
    def forward(norm, x, mask):
        norm(x)
        return mask.sum()

    result = tpusim.check(forward, nnx.BatchNorm(4, rngs=nnx.Rngs(0)), *batch())
    assert (result.verdict, result.findings[0].output) == ("leak", "norm.mean")


def test_a_model_is_a_function_and_its_shared_keys_advance(nnx):
    class Noisy(nnx.Module):
        def __init__(self):
            self.first = nnx.Dropout(0.5, rngs=nnx.Rngs(0))
            self.second = self.first

        def __call__(self, x):
            self.sow(nnx.Intermediate, "total", x.sum())
            return self.second(self.first(x))

    model = Noisy()
    result = tpusim.run(model, X, steps=2)
    model(X)
    np.testing.assert_array_equal(result.outputs, model(X))
    after = result.state["self"]
    assert after.first is after.second
    np.testing.assert_allclose(after.total[0], X.sum(), rtol=1e-5)
    np.testing.assert_array_equal(after(X), model(X))


def test_a_returned_model_is_a_model(nnx):
    def doubled(model):
        return jax.tree.map(lambda w: 2 * w, model)

    model, _ = linear_with_sgd(nnx)
    result = tpusim.run(doubled, model, carry=1, steps=2)
    np.testing.assert_allclose(result.outputs(X), 4 * model(X), rtol=1e-6)


def test_an_equinox_model_trains():
    adam = optax.adam(0.1)

    @eqx.filter_jit
    def step(model, moments, x, mask):
        def loss(model):
            return masked_error(jax.vmap(jax.vmap(model))(x), mask)

        value, grads = eqx.filter_value_and_grad(loss)(model)
        updates, moments = adam.update(grads, moments)
        return eqx.apply_updates(model, updates), moments, value

    layers = [eqx.nn.MLP(4, 2, 8, 1, key=jax.random.key(0)), eqx.nn.Dropout(inference=True)]
    model = eqx.nn.Sequential(layers)
    state = model, adam.init(eqx.filter(model, eqx.is_array))
    result = tpusim.run(step, *state, *batch(), carry=2, steps=3, precision="highest")
    for _ in range(3):
        *state, loss = step(*state, X, MASK)
    np.testing.assert_allclose(result.outputs[2], loss, rtol=1e-4)
    np.testing.assert_allclose(result.outputs[0](X[0, 0]), state[0](X[0, 0]), atol=1e-4)
    alone = tpusim.run(model, X[0, 0], precision="highest")
    np.testing.assert_allclose(pickle.loads(pickle.dumps(alone)).outputs, model(X[0, 0]), atol=1e-6)


def test_a_dict_that_the_function_writes_to_is_not_state():
    def scale(batch):
        batch["x"] = 2 * batch["x"]
        return batch["x"]

    result = tpusim.run(scale, {"x": 1.0}, steps=2)
    assert (result.outputs, result.state) == (2, {})
