"""What a second call reuses, and what it must not."""

import functools
import types

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tpusim
from tpusim import Dim, Mask, Split, _job
from tpusim.jax import _lowering, _memo

SCALE = 1
settings = types.ModuleType("settings")


def factor_of(module):
    return module.factor


class Scaled(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(x) * SCALE


@pytest.mark.parametrize("command", [tpusim.run, tpusim.check, tpusim.estimate])
def test_a_second_call_does_not_trace_lower_or_parse(command, monkeypatch):
    calls = []
    model = Scaled()
    params = model.init(jax.random.key(0), np.ones(3))

    def total(params, x, mask):
        calls.append(1)
        return jax.lax.psum(jnp.where(mask[:, None], model.apply(params, x), 0).sum(), "i")

    def call(value):
        rows = Dim()
        return command(total, params, Split(np.full((5, 3), value), rows), Mask(rows), replicas=2)

    call(1.0)
    before = len(calls), _job.parse_hlo.cache_info().misses
    monkeypatch.setattr(_lowering, "_lower", None)
    second = call(2.0)
    assert (len(calls), _job.parse_hlo.cache_info().misses) == before
    if command is tpusim.run:
        np.testing.assert_allclose(
            second.outputs, model.apply(params, np.full((5, 3), 2.0)).sum(), 0.02
        )


def test_a_change_to_what_the_function_reads_is_seen(monkeypatch):
    class Holder:
        factor = 1

        def times(self, x):
            return x * self.factor

    table, options, cell = np.ones(100_000, "f"), {"factor": 1}, 1
    monkeypatch.setattr(settings, "factor", 1, raising=False)
    holder = Holder()
    helper = functools.partial(lambda x, options: x * options["factor"] * SCALE, options=options)

    def product(x):
        return holder.times(helper(x)) * cell * factor_of(settings) * jnp.asarray(table)[7]

    def run():
        return tpusim.run(product, 1.0).outputs

    assert run() == run() == 1
    cell = 2
    assert run() == 2
    table[7] = 2
    assert run() == 4
    options["factor"] = 2
    assert run() == 8
    Holder.factor = 2
    assert run() == 16
    holder.factor = 4
    assert run() == 32
    settings.factor = 2
    assert run() == 64
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert run() == 128


def test_a_change_to_jaxs_configuration_is_seen():
    def product(x):
        return x @ x

    x = np.full((2, 2), 1 + 2**-12, "f")
    assert tpusim.run(product, x).outputs[0, 0] == 2
    with jax.default_matmul_precision("highest"):
        assert tpusim.run(product, x).outputs[0, 0] > 2


def test_a_function_whose_state_cannot_be_read_is_traced_again():
    numbers = (n for n in [2, 3])
    assert [tpusim.run(lambda x: x * next(numbers), 1).outputs for _ in range(2)] == [2, 3]


def test_few_functions_are_kept():
    for n in range(_memo._MAX_FUNCTIONS + 2):
        assert tpusim.run(functools.partial(jnp.add, n), 1).outputs == n + 1
    assert len(_memo._memos) == _memo._MAX_FUNCTIONS
