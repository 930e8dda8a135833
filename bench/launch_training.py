"""A training script that knows nothing of tpusim: a small transformer, sharded over all devices."""

import functools
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

VOCABULARY, WIDTH, LAYERS, BATCH = 256, 256, 2, 256
STEPS = int(sys.argv[1])
LENGTHS = 8, 12

mesh = jax.make_mesh((jax.device_count(),), ("fsdp",), axis_types=(AxisType.Auto,))
rows, everywhere = NamedSharding(mesh, P("fsdp")), NamedSharding(mesh, P())


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(VOCABULARY, WIDTH)(tokens)
        for _ in range(LAYERS):
            x = jax.lax.with_sharding_constraint(x, rows)
            x += nn.MultiHeadAttention(4)(nn.LayerNorm()(x), mask=nn.make_causal_mask(tokens))
            x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(2 * WIDTH)(nn.LayerNorm()(x))))
        return nn.Dense(VOCABULARY)(x)


optimizer = optax.adamw(1e-3)
params = Transformer().init(jax.random.key(0), jnp.ones((BATCH, LENGTHS[0]), int))
state = params, optimizer.init(params)
places = jax.tree.map(lambda a: rows if a.ndim == 2 and len(a) >= WIDTH else everywhere, state)
state = jax.device_put(state, places)


@functools.partial(jax.jit, donate_argnums=0, out_shardings=(places, everywhere))
def train_step(state, tokens):
    def loss(params):
        logits = Transformer().apply(params, tokens[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    value, grads = jax.value_and_grad(loss)(state[0])
    updates, moments = optimizer.update(grads, state[1], state[0])
    return (optax.apply_updates(state[0], updates), moments), value


rng = np.random.default_rng(0)
for step in range(STEPS):
    tokens = rng.integers(0, VOCABULARY, (BATCH, 1)) + np.arange(LENGTHS[step % 2] + 1)
    state, loss = train_step(state, jax.device_put(np.int32(tokens % VOCABULARY), rows))
print(float(loss))
