"""`check` on small programs of many families. `# blame` marks the line that it must name."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tpusim
from tpusim import Dim, Mask, Ragged, SizeOf, Split

RANDOM = np.random.default_rng(0)
LENGTHS = [7, 3, 5, 1, 6, 4, 2]
X = RANDOM.normal(size=(7, 7, 4)).astype("f4")
W = RANDOM.normal(size=(4, 4)).astype("f4") / 2
CASES = []


def sentences():
    """x[row, word, 4], mask[row, word] and length[row]."""
    words = Dim(per_row=LENGTHS)
    return Ragged(X, {1: words}), Mask(words), SizeOf(words)


def tokens():
    words = Dim(per_row=LENGTHS)
    return Ragged(np.arange(49).reshape(7, 7) * 5 % 11, {1: words}), Mask(words), SizeOf(words)


def rows():
    """x[row, 4], mask[row] and their number."""
    n = Dim()
    return Split(X[:, 0], n), Mask(n), SizeOf(n)


def case(arguments, kind="clean"):
    """`kind` is that of the first finding."""
    return lambda function: CASES.append(
        pytest.param(function, arguments, kind, id=function.__name__)
    )


def zeroed(x, mask, fill=0):
    return jnp.where(mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)), x, fill)


def total(x):
    return lax.psum(x, "i")


@case(rows)
def batch_norm(x, mask, n):
    mean = total(zeroed(x, mask).sum(0)) / total(n)
    variance = total(zeroed((x - mean) ** 2, mask).sum(0)) / total(n)
    return (x - mean) * lax.rsqrt(variance + 1e-5)


@case(rows, "values")
def batch_norm_with_an_unmasked_variance(x, mask, n):
    mean = total(zeroed(x, mask).sum(0)) / total(n)
    variance = total(((x - mean) ** 2).sum(0)) / total(n)  # blame
    return (x - mean) * lax.rsqrt(variance + 1e-5)


@case(rows, "bound")
def batch_norm_that_masks_before_it_centres(x, mask, n):
    x = zeroed(x, mask)
    mean = total(x.sum(0)) / total(n)
    variance = total(((x - mean) ** 2).sum(0)) / total(n)  # blame
    return (x - mean) * lax.rsqrt(variance + 1e-5)


@case(rows, "split")
def batch_norm_by_means_of_means(x, mask, n):
    return lax.pmean(zeroed(x, mask).sum(0) / n, "i")  # blame


@case(rows)
def contrastive_loss(x, mask, n):
    keys, real = lax.all_gather((zeroed(x, mask), mask), "i", tiled=True)
    scores = jax.nn.logsumexp(jnp.where(real, zeroed(x, mask) @ keys.T, -jnp.inf), -1)
    return total(zeroed(scores, mask).sum())


@case(rows, "values")
def contrastive_loss_with_padded_negatives(x, mask, n):
    keys = lax.all_gather(x, "i", tiled=True)
    scores = jax.nn.logsumexp(x @ keys.T, -1)  # blame
    return total(zeroed(scores, mask).sum())


@case(rows)
def gathered_rows(x, mask, n):
    return lax.all_gather(zeroed(x, mask), "i", tiled=True).sum(0)


@case(rows)
def gathered_predictions(x, mask, n):
    return lax.all_gather(x @ W, "i"), lax.all_gather(mask, "i", tiled=True)


@case(rows, "values")
def flattened_softmax_over_rows(x, mask, n):
    weights = jax.nn.softmax(x, 0)  # blame
    return weights.reshape(-1)


@case(rows)
def least_squares(x, mask, n):
    x = zeroed(x, mask)
    return jnp.linalg.solve(total(x.T @ x) + jnp.eye(4), total(x.sum(0)))


@case(rows, "values")
def whitening_by_the_padding_too(x, mask, n):
    moments = total(x.T @ x)  # blame
    return jnp.linalg.eigh(moments)[0], jnp.linalg.cholesky(moments), jnp.linalg.qr(moments)[1]


@case(rows)
def pairwise_distances(x, mask, n):
    return jnp.sqrt(((x[:, None] - x[None]) ** 2).sum(-1))


@case(rows)
def flattened_rows(x, mask, n):
    return jnp.tanh(x).reshape(-1)


@case(rows)
def transposed_rows(x, mask, n):
    return (x @ W).T


@case(rows)
def best_rows(x, mask, n):
    return lax.top_k(zeroed(x[:, 0], mask, -1e9), 2)[0]


@case(rows, "values")
def best_rows_among_the_padding(x, mask, n):
    return lax.top_k(x[:, 0], 2)[0]  # blame


@case(rows)
def median(x, mask, n):
    return jnp.sort(zeroed(x[:, 0], mask, jnp.inf))[n // 2]


@case(rows, "values")
def median_of_the_padding_too(x, mask, n):
    ordered = jnp.sort(x[:, 0])  # blame
    return ordered[n // 2]


@case(rows)
def histogram(x, mask, n):
    return total(jnp.zeros(4, int).at[x.argmax(-1)].add(mask))


@case(rows, "values")
def histogram_of_the_padding_too(x, mask, n):
    best = x.argmax(-1)
    counts = jnp.zeros(4, int).at[best].add(1)  # blame
    return total(counts)


@case(rows)
def experts_with_a_capacity(x, mask, n):
    chosen = jax.nn.one_hot(x.argmax(-1), 4) * mask[:, None]
    return zeroed(x, (chosen * jnp.cumsum(chosen, 0)).sum(-1) <= 2)


@case(rows)
def gradient(x, mask, n):
    return total(jax.grad(lambda w: zeroed(jnp.tanh(zeroed(x, mask) @ w), mask).sum())(W))


@case(rows, "fragile")
def gradient_of_a_late_mask(x, mask, n):
    def loss(w):
        y = x @ w  # blame
        return zeroed(jnp.tanh(y), mask).sum()

    return total(jax.grad(loss)(W))


@case(rows, "nan")
def gradient_of_the_norm_of_a_zeroed_row(x, mask, n):
    def loss(w):
        return jnp.sqrt(((zeroed(x, mask) @ w) ** 2).sum(-1)).sum()  # blame

    return total(jax.grad(loss)(W))


@case(rows)
def half_precision_sum(x, mask, n):
    return total(zeroed(x.astype(jnp.bfloat16) @ W.astype(jnp.bfloat16), mask).sum(0))


@case(rows)
def loop_to_the_real_size(x, mask, n):
    return lax.fori_loop(0, n, lambda i, h: jnp.tanh(h @ W + x[i]), jnp.zeros(4))


@case(rows, "values")
def loop_one_past_the_real_size(x, mask, n):
    return lax.fori_loop(0, n + 1, lambda i, h: jnp.tanh(h @ W + x[i]), jnp.zeros(4))  # blame


@case(rows, "values")
def branch_on_the_padding(x, mask, n):
    large = jnp.abs(x).max() > 10  # blame
    return lax.cond(large, lambda: zeroed(x, mask).sum() / 2, lambda: zeroed(x, mask).sum())


@case(rows, "values")
def loop_as_long_as_the_padding_says(x, mask, n):
    turns = (x[:, 0] > 0).sum()  # blame
    return lax.fori_loop(0, turns, lambda i, h: h @ W, zeroed(x, mask).sum(0))


@case(rows, "values")
def quantised_by_the_padded_range(x, mask, n):
    scale = jnp.abs(x).max() / 127  # blame
    return jnp.round(x / scale).astype(jnp.int8)


@case(rows)
def masked_logits(x, mask, n):
    return jnp.where(jnp.arange(4) < 3, x, -jnp.inf).argmax(-1)


def attend(x, allowed):
    scores = jnp.einsum("bqd,bkd->bqk", x @ W, x)
    weights = jax.nn.softmax(jnp.where(allowed, scores, -1e30))
    return jnp.einsum("bqk,bkd->bqd", weights, x)


@case(sentences)
def attention(x, mask, n):
    return attend(zeroed(x, mask), mask[:, None])


@case(sentences)
def causal_attention(x, mask, n):
    return attend(zeroed(x, mask), jnp.tri(x.shape[1], dtype=bool))


@case(sentences, "values")
def attention_with_a_small_penalty(x, mask, n):
    scores = jnp.einsum("bqd,bkd->bqk", x, x) - 100 * ~mask[:, None]
    weights = jax.nn.softmax(scores)  # blame
    return jnp.einsum("bqk,bkd->bqd", weights, zeroed(x, mask))


@case(sentences, "bound")
def attention_to_zeroed_keys(x, mask, n):
    x = zeroed(attend(zeroed(x, mask), mask[:, None] & mask[..., None]), mask)
    weights = jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", x, x))  # blame
    return total(zeroed(jnp.einsum("bqk,bkd->bqd", weights, x), mask).sum())


@case(sentences, "bound")
def mean_over_the_padded_length(x, mask, n):
    pooled = zeroed(x, mask).mean(1)  # blame
    return total(zeroed(pooled @ W, n > 0).sum())


@case(sentences, "bound")
def gradient_of_a_mean_over_the_padded_size(x, mask, n):
    def loss(w):
        each = zeroed(zeroed(x, mask) @ w, mask)
        return each.mean()  # blame

    return total(jax.grad(loss)(W))


@case(sentences, "bound")
def window_over_zeros_with_a_bias(x, mask, n):
    h = zeroed(x, mask) + 1
    return lax.reduce_window(h, 0.0, lax.add, (1, 3, 1), (1, 1, 1), "SAME")  # blame


@case(sentences, "bound")
def recurrence_over_zeroed_words(x, mask, n):
    words = zeroed(x, mask).swapaxes(0, 1)
    last = lax.scan(lambda h, x: (jnp.tanh(h @ W + x), None), words[0], words)[0]  # blame
    return total(zeroed(last, n > 0).sum())


@case(sentences)
def attention_weights_by_head(x, mask, n):
    scores = jnp.einsum("bqh,bkh->bhqk", x, x)
    return jax.nn.softmax(jnp.where(mask[:, None, None], scores, -1e30))


@case(sentences)
def time_major_states(x, mask, n):
    return lax.scan(lambda h, x: (jnp.tanh(h @ W + x),) * 2, x[:, 0], x.swapaxes(0, 1))[1]


@case(sentences, "split")
def loss_by_position_as_a_mean_of_means(x, mask, n):
    return lax.pmean(zeroed(x, mask).sum((0, 2)) / (n > 0).sum(), "i")  # blame


@case(sentences, "values")
def flattened_words_less_their_mean(x, mask, n):
    mean = x.mean(1, keepdims=True)  # blame
    return (x - mean).reshape(-1, 4)


@case(sentences)
def recurrence(x, mask, n):
    def step(h, inputs):
        return jnp.where(inputs[1][:, None], jnp.tanh(h @ W + inputs[0]), h), None

    return lax.scan(step, jnp.zeros_like(x[:, 0]), (x.swapaxes(0, 1), mask.T))[0]


@case(sentences, "values")
def backward_recurrence(x, mask, n):
    def step(h, x):
        return (jnp.tanh(h @ W + x),) * 2  # blame

    return lax.scan(step, 0 * x[:, 0], x.swapaxes(0, 1), reverse=True)[1].swapaxes(0, 1)  # blame


@case(sentences)
def parallel_scan(x, mask, n):
    return lax.associative_scan(jnp.add, x, axis=1)


@case(sentences)
def reversed_within_each_length(x, mask, n):
    at = (n[:, None] - 1 - jnp.arange(x.shape[1])) % x.shape[1]
    return jnp.take_along_axis(x, at[..., None], 1)


@case(sentences)
def last_word(x, mask, n):
    return x[jnp.arange(len(x)), n - 1]


@case(sentences, "values")
def last_position(x, mask, n):
    last = x[:, -1]  # blame
    return last @ W


@case(sentences)
def differences_of_neighbours(x, mask, n):
    return x[:, 1:] - x[:, :-1]


@case(sentences, "values")
def roll(x, mask, n):
    before = jnp.roll(x, 1, 1)  # blame
    return x - before


@case(sentences)
def mean_over_words(x, mask, n):
    return zeroed(x, mask).sum(1) / n[:, None]


@case(sentences, "values")
def max_pool(x, mask, n):
    pooled = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 1), (1, 1, 1), "SAME")  # blame
    return total(zeroed(pooled, mask).sum())


@case(sentences)
def strided_convolution(x, mask, n):
    kernel = jnp.stack([W, W.T])
    numbers = ("NWC", "WIO", "NWC")
    return lax.conv_general_dilated(zeroed(x, mask), kernel, (2,), [(0, 1)], None, None, numbers)


@case(tokens)
def next_token_loss(ids, mask, n):
    logits = jax.nn.log_softmax(jnp.asarray(X).reshape(-1, 14)[zeroed(ids, mask)[:, :-1]])
    picked = jnp.take_along_axis(logits, ids[:, 1:, None], -1)[..., 0]
    return total(zeroed(picked, mask[:, 1:]).sum()) / total(mask[:, 1:].sum())


@case(tokens, "values")
def next_token_loss_with_the_inputs_mask(ids, mask, n):
    logits = jax.nn.log_softmax(jnp.asarray(X).reshape(-1, 14)[ids[:, :-1]])
    picked = jnp.take_along_axis(logits, ids[:, 1:, None], -1)[..., 0]  # blame
    return total(zeroed(picked, mask[:, :-1]).sum())  # blame


@case(tokens, "values")
def bag_of_words(ids, mask, n):
    return jax.nn.one_hot(ids, 11).sum(1)  # blame


@pytest.mark.parametrize(("function", "arguments", "kind"), CASES)
def test_verdict_and_line(function, arguments, kind):
    result = tpusim.check(function, *arguments(), replicas=2)
    if kind == "clean":
        assert result.verdict == "clean", result
        return
    lines, first = inspect.getsourcelines(function)
    marked = [f"{__file__}:{first + i}" for i, line in enumerate(lines) if "# blame" in line]
    assert result.findings, result
    assert result.findings[0].kind == kind, result
    assert result.findings[0].source in marked, result
