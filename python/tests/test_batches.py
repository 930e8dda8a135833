"""Batches as a loader makes them."""

import linecache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tpusim
from tpusim import Batch, PerStep

IDS = np.int32([[5, 3, 7, 2], [4, 6, 0, 0], [9, 0, 0, 0]])
MASK = (IDS > 0).astype("i4")


def inputs(result):
    return {entry["name"]: entry for entry in result._job.scenario["inputs"]}


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["right", "left"])
def test_the_function_gets_the_mapping_as_it_is(order):
    data = {"ids": IDS[:, order], "mask": MASK[:, order], "label": np.int32([1, 0, 2]), "lr": 0.5}
    result = tpusim.run(lambda batch: batch, Batch(data, mask="mask"))
    for name, array in data.items():
        np.testing.assert_array_equal(result.outputs[name], array)
    assert result.waste == pytest.approx(10 / 27)


def test_steps_keep_their_own_widths_and_are_replayed(tmp_path):
    batches = [Batch({"ids": IDS[:1, :n]}, mask="ids") for n in (4, 1)]
    result = tpusim.run(lambda b: b["ids"].size, PerStep(batches), collect="sum")
    assert (result.outputs, result.compilations) == (5, 2)
    assert tpusim.run(result.save(tmp_path)).outputs["out"] == 5


def test_entries_of_one_shape_find_their_masks():
    target = MASK[::-1]
    data = {
        "input_ids": IDS,
        "attention_mask": MASK,
        "decoder_input_ids": np.ones_like(IDS),
        "decoder_attention_mask": target,
        "labels": np.where(target, 1 + IDS, -100),
    }
    batch = Batch(data, mask=["attention_mask", "decoder_attention_mask"])
    found = inputs(tpusim.run(lambda b: b["labels"].sum(), batch))
    assert found["b['input_ids']"]["shape"] == ["rows", "attention_mask"]
    assert found["b['decoder_input_ids']"]["shape"] == ["rows", "decoder_attention_mask"]
    assert found["b['labels']"]["shape"] == ["rows", "decoder_attention_mask"]
    assert found["b['labels']"]["trust_padding"]


def test_estimate_counts_the_padding():
    batch = Batch({"x": np.ones((3, 4, 128), "f4"), "mask": MASK}, mask="mask")
    text = str(tpusim.estimate(lambda b: jnp.tanh(b["x"]), batch))
    assert "ragged" in text


def test_a_batch_that_cannot_be_read_is_refused():
    with pytest.raises(TypeError, match="mask= or segments="):
        Batch({"ids": IDS})
    with pytest.raises(tpusim.Error, match="no entry 'attention_mask'"):
        Batch({"ids": IDS}, mask="attention_mask")
    with pytest.raises(tpusim.Error, match="is empty"):
        tpusim.check(lambda b: b["ids"], Batch({"ids": IDS[:0]}, mask="ids"))
    noise = np.arange(12.0).reshape(3, 4)
    batch = Batch({"x": noise, "a": MASK, "b": MASK[::-1]}, mask=["a", "b"])
    with pytest.raises(tpusim.Error, match="say which marks it"):
        tpusim.run(lambda b: b["x"], batch)


SEGMENTS = np.int32([[1, 1, 1, 2, 2, 0], [1, 1, 2, 2, 2, 2]])
X = np.random.default_rng(0).normal(size=(2, 6, 4)).astype("f")


def test_dropout_hides_no_leak_between_documents():
    def running_sum(key, batch):
        return jnp.where(jax.random.bernoulli(key, 0.9, batch["x"].shape), batch["x"], 0).cumsum(1)

    batch = Batch({"x": X, "segments": SEGMENTS}, segments="segments")
    result = tpusim.check(running_sum, jax.random.key(0), batch)
    assert [found.kind for found in result.findings] == ["packing"]


def kinds(function, *arguments, **options):
    """Those of the findings that are leaks. Without any, every test must have run in full."""
    result = tpusim.check(function, *arguments, **options)
    found = [one.kind for one in result.findings if one.kind != "fragile"]
    if not found:
        result.assert_clean()
    return list(dict.fromkeys(found))


@pytest.mark.parametrize("replicas", [1, 2, 3])
def test_cross_attention_needs_the_encoders_mask(replicas):
    random = np.random.default_rng(1)
    source, target = np.arange(7) < [[7], [3], [5], [2]], np.arange(4) < [[2], [4], [3], [2]]
    data = {"source": random.normal(size=(4, 7, 4)), "target": random.normal(size=(4, 4, 4))}
    batch = Batch(data | {"keys": source, "queries": target}, mask=["keys", "queries"])

    def attend(b, masked):
        scores = b["target"] @ b["source"].mT
        if masked:
            scores = jnp.where(b["keys"][:, None], scores, -1e30)
        return jax.nn.softmax(scores) @ b["source"]

    assert kinds(lambda b: attend(b, True), batch, replicas=replicas) == []
    assert kinds(lambda b: attend(b, False), batch, replicas=replicas)[0] == "values"


def test_a_graph_has_a_mask_for_its_nodes_and_one_for_its_edges():
    data = {
        "nodes": np.random.default_rng(2).normal(size=(6, 4)),
        "senders": np.int32([0, 1, 2, 3, 1, 0, 0, 0]),
        "receivers": np.int32([1, 2, 3, 0, 3, 0, 0, 0]),
        "node_mask": np.arange(6) < 4,
        "edge_mask": np.arange(8) < 5,
    }

    def pool(b, masks_edges=True, counts_nodes=True):
        messages = jnp.tanh(b["nodes"][b["senders"]])
        messages = jnp.where(b["edge_mask"][:, None] | (not masks_edges), messages, 0)
        h = b["nodes"] + jax.ops.segment_sum(messages, b["receivers"], len(b["nodes"]))
        total = jnp.where(b["node_mask"][:, None], h, 0).sum(0)
        return h, total / (b["node_mask"].sum() if counts_nodes else len(h))

    batch = Batch(data, mask=["node_mask", "edge_mask"])
    assert kinds(pool, batch) == []
    assert kinds(lambda b: pool(b, masks_edges=False), batch)[0] == "values"
    assert kinds(lambda b: pool(b, counts_nodes=False), batch) == ["bound"]


def test_a_mean_of_the_steps_means_is_found_and_training_is_not():
    random = np.random.default_rng(3)
    masks = [np.arange(n[0]) < np.array(n)[:, None] for n in ([6, 5, 6], [3, 2, 2])]
    steps = PerStep([Batch({"x": random.normal(size=m.shape), "m": m}, mask="m") for m in masks])

    def sums(b, centre=0):
        return jnp.where(b["m"], b["x"] - centre, 0).sum(), b["m"].sum().astype("f")

    def mean_of_means(state, b):
        return state + jnp.divide(*sums(b)) / 2

    def training(state, b):
        return state + jnp.divide(*sums(b, state)) / 2

    assert kinds(lambda state, b: state + jnp.stack(sums(b)), np.zeros(2), steps, carry=1) == []
    assert kinds(mean_of_means, np.float32(0), steps, carry=1) == ["split"]
    assert kinds(training, np.float32(0), steps, carry=1) == []


def test_a_full_batch_gets_no_further_rows():
    def mean_of_rows(b):
        return (jnp.where(b["mask"] > 0, b["ids"], 0).sum(1) / b["mask"].sum(1)).mean()

    full, last = (Batch({"ids": IDS[:n], "mask": MASK[:n]}, mask="mask") for n in (3, 2))
    assert kinds(mean_of_rows, full) == []
    assert kinds(mean_of_rows, PerStep([full, last])) == []


def test_frames_that_a_gather_takes_have_their_own_padding():
    def frames(b):
        starts = 2 * jnp.arange((b["x"].shape[1] - 3) // 2 + 1)
        return b["x"][:, starts[:, None] + jnp.arange(3)].sum(2)

    assert kinds(frames, Batch({"x": X, "mask": np.arange(6) < [[4], [6]]}, mask="mask")) == []


def test_rows_as_long_as_the_table_of_positions_are_tested_shorter():
    def placed(b):
        return jnp.where(b["mask"][..., None], b["x"] + X[0, : b["x"].shape[1]], 0)

    batch = Batch({"x": X, "mask": np.arange(6) < [[4], [6]]}, mask="mask")
    assert kinds(lambda b: placed(b).sum(1), batch) == []
    assert kinds(lambda b: placed(b).mean(1), batch) == ["bound"]


def test_a_nan_that_more_padding_brings_is_named_where_it_is_made():
    def inverse_lengths(b):
        return (b["x"].sum(1) * 0 / b["mask"].sum(1) * b["mask"].any(1)).sum() + b["rows"].sum() * 0

    full = np.ones((2, 3), bool)
    batch = Batch({"x": np.ones((2, 3)), "mask": full, "rows": full[:, 0]}, mask=["mask", "rows"])
    found = next(f for f in tpusim.check(inverse_lengths, batch).findings if f.kind == "bound")
    assert found.opcode == "divide" and "Guard the divisor" in found.cure


def test_ids_outside_the_vocabulary_are_not_tried():
    def embed(b):
        rows = jnp.take(jnp.eye(10), b["ids"], axis=0)  # It fills with NaN.
        return (rows * b["mask"][..., None]).sum(1)

    tpusim.check(embed, Batch({"ids": IDS, "mask": MASK}, mask="mask")).assert_clean(strict=True)


def test_assert_clean_fails_on_an_output_that_was_left_out():
    def scaled(b):
        return b["x"] * b["scale"][:, None, None]

    batch = Batch({"x": X, "segments": SEGMENTS, "scale": np.float32([2, 3])}, segments="segments")
    result = tpusim.check(scaled, batch)
    assert (result.verdict, result.left_out) == ("clean", {"packing": ["out"]})
    with pytest.raises(AssertionError, match="give it for each position"):
        result.assert_clean()
    result.assert_clean(allow_skipped=["packing"])


def test_a_saved_check_is_replayed_with_its_packing(tmp_path):
    batch = Batch({"x": X, "segments": SEGMENTS}, segments="segments")
    result = tpusim.check(lambda b: b["x"].cumsum(1), batch)
    assert result.findings[0].kind == "packing"
    assert tpusim.check(result.save(tmp_path)).findings == result.findings


def test_advice_is_in_the_words_of_the_interface(tmp_path):
    def count(b):
        return (b["x"][..., 0] < 0).sum()

    data = {"x": np.where(MASK[..., None], X[0, :3, :, None], -1), "mask": MASK}
    result = tpusim.check(count, Batch(data, mask="mask"))
    assert "the Batch's trust_padding" in str(result)
    assert 'set its "trust_padding"' in str(tpusim.check(result.save(tmp_path)))


def line_of(result):
    path, number = result.findings[0].source.rsplit(":", 1)
    return linecache.getline(path, int(number))


def test_a_product_in_which_the_padding_meets_only_zeros_is_not_blamed():
    def smoothed_then_pooled(b):
        h = b["x"] + jnp.pad(b["x"][:, 1:], ((0, 0), (0, 1), (0, 0)))
        return jnp.einsum("bt,btd->bd", b["mask"].astype("f"), h)

    batch = Batch({"x": X, "mask": np.arange(6) < [[3], [6]]}, mask="mask")
    assert "jnp.pad" in line_of(tpusim.check(smoothed_then_pooled, batch))


def test_positions_that_run_through_a_packed_row_are_blamed_and_not_the_next_layer():
    def embed(b):
        h = b["x"] + jnp.sin(jnp.arange(b["x"].shape[1]))[:, None]
        return jnp.tanh(h)

    batch = Batch({"x": X, "segments": SEGMENTS}, segments="segments")
    assert "arange" in line_of(tpusim.check(embed, batch))


def test_a_hole_counts_even_if_the_shortest_example_does_not_show_it():
    def neighbours(b):
        h = jnp.where(b["mask"], b["x"], 0)
        return (h[:, 1:] * h[:, :-1]).sum(1)  # It takes a hole for the end of the row.

    data = {"x": np.float32([[1, 1, 9, 1, 1], [0, 9, 1, 9, 9]])}
    batch = Batch(data | {"mask": data["x"] < 9}, mask="mask")
    assert kinds(neighbours, batch) == ["bound"]


def test_a_maximum_over_zeros_is_found_in_whichever_example_it_changes():
    def pooled(b):
        return jnp.where(b["mask"], b["x"], 0).max(1)

    x = np.float32([[1, 2, 0, 0], [-1, -2, -3, 0], [1, 2, 3, 4]])
    assert kinds(pooled, Batch({"x": x, "mask": x != 0}, mask="mask")) == ["bound"]


def test_a_layer_norm_does_not_take_the_blame_for_the_layer_before():
    def normalised(b):
        h = b["x"] + jnp.sin(jnp.arange(b["x"].shape[1] * 3)).reshape(-1, 3)
        h = jax.nn.standardize(h, epsilon=0)
        return h * jnp.arange(1.0, 4.0)

    x = np.random.default_rng(0).normal(size=(2, 6, 3)).astype("f")
    batch = Batch({"x": x, "mask": np.arange(6) >= [[3], [0]]}, mask="mask")
    assert "jnp.sin" in line_of(tpusim.check(normalised, batch))


def test_a_stride_whose_padding_follows_the_size_is_blamed():
    def framed(b):
        h = jnp.where(b["mask"], b["x"], 0)[:, None]
        h = jax.lax.conv(h, jnp.float32([[[1, 2, 4]]]), (2,), "SAME")[:, 0]
        return jnp.where(b["mask"][:, ::2], h, 0).sum(1)

    x = np.float32([[1, 2, 3, 0, 0, 0], [4, 5, 6, 7, 8, 0]])
    assert "conv" in line_of(tpusim.check(framed, Batch({"x": x, "mask": x != 0}, mask="mask")))


def test_a_mean_of_microbatches_means_is_blamed_and_not_the_scan():
    def accumulated(b):
        def sums(_, micro):
            return 0, (jnp.where(micro["mask"], micro["x"], 0).sum(), micro["mask"].sum())

        totals, counts = jax.lax.scan(sums, 0, jax.tree.map(lambda a: a.reshape(2, 2, -1), b))[1]
        return (totals / counts).mean()

    x = np.random.default_rng(0).normal(size=(4, 6)).astype("f")
    batch = Batch({"x": x, "mask": np.arange(6) < [[6], [2], [3], [5]]}, mask="mask")
    assert "totals / counts" in line_of(tpusim.check(accumulated, batch))


def test_state_that_moves_by_about_the_tolerance_is_no_leak_over_steps():
    def moments(state, b):
        gradient = jnp.where(b["m"], b["x"], 0).sum() / b["m"].sum()
        return [0.9 * one + 1e-7 * 1.5**i * gradient**2 for i, one in enumerate(state)]

    random = np.random.default_rng(3)
    masks = [np.arange(6) < np.array(n)[:, None] for n in ([6, 5, 6], [3, 2, 2])]
    steps = PerStep([Batch({"x": random.normal(size=m.shape), "m": m}, mask="m") for m in masks])
    assert kinds(moments, [np.float32(0)] * 24, steps, carry=1) == []
