"""Trains a Flax decoder with AdamW and FSDP on ragged batches, on 8 simulated cores.

Everything above `train_in_tpusim` is an ordinary JAX trainer.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim

VOCABULARY, WIDTH, BATCH, LONGEST = 64, 32, 16, 24

jax.config.update("jax_num_cpu_devices", 8)
mesh = jax.make_mesh((8,), ("fsdp",), axis_types=(AxisType.Auto,))
by_row = NamedSharding(mesh, P("fsdp"))
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-2))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, mask):
        x += nn.MultiHeadAttention(num_heads=4, use_bias=False)(nn.RMSNorm()(x), mask=mask)
        x += nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(nn.RMSNorm()(x))))
        return jax.lax.with_sharding_constraint(x, by_row)


class Decoder(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        embed = nn.Embed(VOCABULARY, WIDTH)
        x = embed(tokens) + nn.Embed(64, WIDTH)(jnp.arange(tokens.shape[1]))
        for _ in range(2):
            x = nn.remat(Block)()(x, nn.make_causal_mask(tokens))
        return embed.attend(nn.RMSNorm()(x))


def initial_state():
    params = jax.jit(Decoder().init)(jax.random.key(0), jnp.ones((BATCH, 2), int))
    state = params, optimizer.init(params)
    specs = jax.tree.map(lambda a: by_row if a.ndim == 2 else NamedSharding(mesh, P()), state)
    return jax.device_put(state, specs)


@functools.partial(jax.jit, donate_argnums=0)
def train_step(state, tokens, mask):
    def loss(params):
        logits = Decoder().apply(params, tokens[:, :-1])
        each = optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:])
        return each.mean(where=mask[:, 1:])

    value, grads = jax.value_and_grad(loss)(state[0])
    updates, moments = optimizer.update(grads, state[1], state[0])
    return (optax.apply_updates(state[0], updates), moments), value[None]


def documents(count):
    """Each counts upward from some token. The later ones are longer."""
    random = np.random.default_rng(0)
    lengths = random.integers(2, np.linspace(8, LONGEST, count).astype(int) + 1)
    tokens = (random.integers(VOCABULARY, size=(count, 1)) + np.arange(LONGEST)) % VOCABULARY
    return tokens.astype(np.int32), lengths


def train_in_jax(tokens, lengths):
    state, losses = initial_state(), []
    for first in range(0, len(tokens), BATCH):
        rows = slice(first, first + BATCH)
        mask = np.arange(LONGEST) < lengths[rows, None]
        batch = [np.pad(a, [(0, BATCH - len(a)), (0, 0)]) for a in (tokens[rows] * mask, mask)]
        state, loss = train_step(state, *jax.device_put(batch, by_row))
        losses.extend(loss.tolist())
    return losses


def train_in_tpusim(tokens, lengths):
    words = tpusim.Dim({"buckets": [16, LONGEST]}, per_row=lengths, batch=BATCH)
    batch = tpusim.Ragged(tokens, {1: words}), tpusim.Mask(words)
    return tpusim.run(
        train_step, initial_state(), *batch, carry=1, collect=(None, "concat"), precision="highest"
    )


if __name__ == "__main__":
    data = documents(6 * BATCH - 5)
    result = train_in_tpusim(*data)
    print(repr(result).partition("\n\n")[0])
    for step, pair in enumerate(zip(result.outputs[1], train_in_jax(*data), strict=True)):
        print("step {}: loss {:.6f} in tpusim, {:.6f} in JAX".format(step, *pair))
