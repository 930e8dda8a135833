"""A language model on packed rows, whose loss runs over the edges between documents."""

import jax
import jax.numpy as jnp
import numpy as np

import tpusim


def loss(table, batch):
    ids, segments = batch["input_ids"], batch["segment_ids"]
    logits = jax.nn.log_softmax(table[ids[:, :-1]] @ table.T)
    picked = jnp.take_along_axis(logits, ids[:, 1:, None], -1)[..., 0]
    counts = segments[:, 1:] > 0  # The leak: it also needs segments[:, 1:] == segments[:, :-1].
    return -jnp.where(counts, picked, 0).sum() / counts.sum()


batch = {
    "input_ids": np.array([[5, 3, 7, 2, 9, 4], [8, 6, 1, 3, 0, 0]]),
    "segment_ids": np.array([[1, 1, 1, 1, 2, 2], [1, 1, 2, 2, 0, 0]]),
}
table = jax.random.normal(jax.random.key(0), (10, 8))
print(tpusim.check(loss, table, tpusim.Batch(batch, segments="segment_ids")))
