"""Batches as a loader makes them."""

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
