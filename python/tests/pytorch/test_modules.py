"""`run`, `check` and `estimate` on modules."""

import copy
import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import tpusim
from tpusim.torch import TrainStep

EXACT = {"precision": "highest"}


def line_of(mark):
    """The place of the line that ends in the comment `mark`."""
    lines = Path(__file__).read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if text.endswith(f"# {mark}"))
    return f"{__file__}:{number}"


def tokens(lengths=(6, 2, 4), left=False, labels=False):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    mask = mask.flip(1) if left else mask
    ids = torch.randint(3, 20, mask.shape, generator=torch.Generator().manual_seed(1)) * mask
    batch = {"input_ids": ids, "attention_mask": mask.long()}
    return batch | ({"labels": ids.masked_fill(~mask, -100)} if labels else {})


def tiny(kind, **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "initializer_range": 0.3}
    model = getattr(transformers, kind)
    return model(model.config_class(**sizes | options)).eval()


class Pool(nn.Module):
    def __init__(self, masked):
        super().__init__()
        self.masked = masked

    def forward(self, x, mask):
        if self.masked:
            return x.where(mask[..., None] > 0, 0).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        return self.plain(x)

    def plain(self, x):
        return x.mean(1)  # plain mean


class Classifier(nn.Module):
    def __init__(self, masked=True):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(20, 8)
        self.head = nn.ModuleDict({"drop": nn.Dropout(0.5), "pool": Pool(masked)})

    def forward(self, input_ids, attention_mask):
        return self.head["pool"](self.head["drop"](self.embed(input_ids)), attention_mask)


class Forward(nn.Module):
    """A function of a weight and a batch's entries."""

    def __init__(self, function):
        super().__init__()
        self.table = nn.Parameter(torch.linspace(-1, 2, 20))
        self.function = function

    def forward(self, input_ids, attention_mask):
        return self.function(self, self.table[input_ids], attention_mask > 0)


def test_importing_tpusim_imports_no_framework():
    code = "import sys, tpusim; assert not {'jax', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_batch_encoding_gives_a_model_output():
    model, batch = tiny("BertModel"), transformers.BatchEncoding(tokens())
    result = tpusim.run(model, batch, **EXACT)
    expected = model(**batch)
    assert type(result.outputs) is type(expected)
    torch.testing.assert_close(dict(result.outputs), dict(expected))
    torch.testing.assert_close(dict(pickle.loads(pickle.dumps(result)).outputs), dict(expected))


def test_bf16_stays_bf16_and_the_cache_is_left_out():
    model, batch = tiny("LlamaForCausalLM").bfloat16(), tokens()
    outputs = tpusim.run(model, batch | {"use_cache": True}).outputs
    torch.testing.assert_close(outputs.logits, model(**batch).logits, rtol=0.03, atol=0.03)
    assert outputs.past_key_values is None


def test_rows_are_dealt_to_the_replicas_and_collected():
    model, batch = Classifier().eval(), tokens((6, 2, 4, 1, 5))
    result = tpusim.run(model, batch, replicas=2, collect="concat")
    torch.testing.assert_close(result.outputs, model(**batch))


def test_markers_hold_tensors():
    words = tpusim.Dim(per_row=torch.tensor([3, 1]))
    arguments = tpusim.Ragged(torch.randn(2, 3, 4), {1: words}), tpusim.Mask(words)
    tpusim.check(Pool(masked=True), *arguments).assert_clean()
    assert tpusim.check(Pool(masked=False), *arguments).findings[0].input == "x"


def test_a_forward_may_take_the_mapping_and_return_a_dataclass():
    @dataclasses.dataclass
    class Counts:
        words: torch.Tensor
        width: int

    class Counter(nn.Module):
        def forward(self, features):
            return Counts(features["attention_mask"].sum(1), features["input_ids"].shape[1])

    outputs = tpusim.run(Counter(), tokens()).outputs
    assert (outputs.words.tolist(), outputs.width) == ([6, 2, 4], 6)
    assert [found.output for found in tpusim.check(Counter(), tokens()).findings] == [
        "out['width']"
    ]


def test_weights_are_not_copied():
    model = Classifier().bfloat16()
    arrays = tpusim.run(model, tokens())._job.arrays.values()
    assert model.embed.weight.data_ptr() in [array.ctypes.data for array in arrays]


@pytest.mark.parametrize("training", [False, True])
def test_a_finding_names_the_line_and_the_module(training):
    tpusim.check(Classifier(masked=True).train(training), tokens()).assert_clean()
    result = tpusim.check(Classifier(masked=False).train(training), tokens())
    first = result.findings[0]
    assert (first.source, first.module) == (line_of("plain mean"), "head.pool")
    assert "head.pool" in str(result)


def test_the_side_comes_from_the_mask():
    model = tiny("GPT2Model", bos_token_id=1, eos_token_id=1)
    tpusim.check(model, tokens()).assert_clean()
    result = tpusim.check(model, tokens(left=True))
    assert result.verdict == "leak"
    assert "modeling_gpt2.py:" in result.findings[0].source


def test_labels_as_long_as_the_source_are_the_decoders():
    model = tiny("T5ForConditionalGeneration", d_kv=4, d_ff=8, decoder_start_token_id=0)
    batch = tokens() | {"labels": tokens((3, 6, 5), labels=True)["labels"]}
    tpusim.check(model, batch).assert_clean()


def test_frames_may_be_the_last_axis():
    class Spectral(nn.Module):
        def forward(self, input_features, attention_mask):
            return input_features.amax(-1)

    batch = {"input_features": torch.randn(3, 5, 6), "attention_mask": tokens()["attention_mask"]}
    torch.testing.assert_close(tpusim.run(Spectral(), batch).outputs, Spectral()(**batch))
    assert tpusim.check(Spectral(), batch).findings[0].kind == "values"


def test_dropout_follows_the_seed():
    def dropped(seed):
        torch.manual_seed(seed)
        return tpusim.run(nn.Sequential(nn.Dropout(), nn.Dropout()), torch.ones(4000)).outputs

    assert dropped(1).unique().tolist() == [0, 4]
    assert 0.2 < (dropped(1) > 0).float().mean() < 0.3  # The two layers draw on their own.
    assert dropped(1).equal(dropped(1))
    assert not dropped(1).equal(dropped(2))


def test_python_may_read_what_does_not_depend_on_the_batch():
    def function(self, x, mask):
        longest = int(torch.arange(x.shape[1]).max())
        if self.table[0] < 0 and not torch.rand([]) < 0.9:
            return x * longest

    batch = tokens()
    model = Forward(function)
    torch.testing.assert_close(
        tpusim.run(model, batch).outputs, model.table[batch["input_ids"]] * 5
    )


def branch(self, x, mask):
    return x if mask.all() else x * mask  # branch


def selection(self, x, mask):
    return x[mask].sum()  # selection


def packing(self, x, mask):
    return nn.utils.rnn.pack_padded_sequence(x, mask.sum(1), True, False).data  # packing


def through_numpy(self, x, mask):
    return torch.from_numpy(np.sin(x.detach().numpy()))  # through_numpy


def unknown_op(self, x, mask):
    return torch.special.airy_ai(x)  # unknown_op


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (branch, "depends on the data"),
        (selection, "shape of its result depends on the data"),
        (packing, "cannot"),
        (through_numpy, "cannot be exported"),
        (unknown_op, "airy_ai"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_its_line(function, cause):
    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Forward(function)

        def forward(self, **batch):
            return self.inner(**batch)

    with pytest.raises(tpusim.Error, match=cause) as caught:
        tpusim.check(Outer(), tokens())
    assert str(caught.value).startswith(f"{line_of(function.__name__)}: in inner: ")


@pytest.mark.parametrize("fails", [False, True])
def test_the_model_is_left_as_it_was(fails):
    def function(self, x, mask):
        self.history.append(x)
        self.last = x
        self.calls += 1
        return self.norm(x[:, None]) * (bool(mask.all()) if fails else 1)

    model = Forward(function)
    model.history, model.calls, model.norm = [], torch.zeros(()), nn.BatchNorm1d(1)
    table, before, seed = model.table, copy.deepcopy(model.state_dict()), torch.get_rng_state()
    try:
        tpusim.run(TrainStep(model, loss=torch.sum), tokens())
    except tpusim.Error:
        assert fails
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.history, model.calls, model.training, table.grad) == ([], 0, True, None)
    assert model.table is table and not hasattr(model, "last")
    assert torch.get_rng_state().equal(seed)
    assert torch.is_grad_enabled() and not torch.compiler.is_compiling()


def test_gradients_are_pytorchs():
    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: -gradient)

    def function(self, x, mask):
        with torch.no_grad():
            scale = x.exp()
        return (Reversed.apply(x) * scale * x.detach() * mask).sum()

    for model, batch in [
        (Forward(function), tokens()),
        (tiny("LlamaForCausalLM", tie_word_embeddings=True), tokens(left=True, labels=True)),
    ]:
        outputs = tpusim.run(TrainStep(model), batch, **EXACT).outputs
        result = model(**batch)
        loss = getattr(result, "loss", result)
        loss.backward()
        gradients = {name: weight.grad for name, weight in model.named_parameters()}
        torch.testing.assert_close(outputs, {"loss": loss, "gradients": gradients})


def test_a_leak_in_the_gradients_alone_is_found():
    def function(self, x, mask):
        shift = x.sum()  # shift
        return x.where(mask, 0).sum() + (shift - shift.detach())

    tpusim.check(Forward(function), tokens()).assert_clean()
    first = tpusim.check(TrainStep(Forward(function)), tokens()).findings[0]
    assert first.output == "out['gradients']['table']"
    assert first.source.startswith(__file__)


def test_a_correct_language_model_trains_clean_with_dropout_and_layerdrop():
    model = tiny("OPTForCausalLM", ffn_dim=16, word_embed_proj_dim=8, dropout=0.3, layerdrop=0.1)
    tpusim.check(TrainStep(model.train()), tokens(labels=True)).assert_clean()


def test_replicas_take_a_mean_of_means():
    model = Forward(lambda self, x, mask: x.where(mask, 0).sum() / mask.sum().clamp(min=1))
    batch = tokens((6, 5, 1, 2))
    tpusim.check(TrainStep(model), batch).assert_clean()
    assert {f.kind for f in tpusim.check(TrainStep(model), batch, replicas=2).findings} == {"split"}


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD, torch.optim.Adagrad])
def test_an_optimizers_steps_are_pytorchs(kind):
    model, batch = Classifier().eval(), tokens()
    optimizer = kind(model.parameters(), lr=0.1)
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    step = TrainStep(model, optimizer, loss=lambda out: F.cross_entropy(out, torch.arange(3)))
    for _ in range(2):
        outputs = tpusim.run(step, batch).outputs
        optimizer.zero_grad()
        step.loss(model(**batch)).backward()
        optimizer.step()
        torch.testing.assert_close(outputs["weights"], dict(model.named_parameters()))


def test_a_model_on_the_meta_device_is_estimated():
    with torch.device("meta"):
        model = tiny("LlamaForCausalLM", hidden_size=2048, intermediate_size=8192, vocab_size=4096)
    weights = 4 * sum(weight.numel() for weight in model.parameters())
    batch = tokens((6,) * 8, labels=True)
    forward, backward, step = (
        tpusim.estimate(program, batch, tpu="v5e-8")
        for program in (
            model,
            TrainStep(model),
            TrainStep(model, torch.optim.Adam(model.parameters())),
        )
    )
    assert 1 <= forward.peak_bytes / weights < 1.6
    assert 2 <= backward.peak_bytes / weights < 3.1
    assert 3 < step.peak_bytes / weights < 5.1  # With two moments, and updated in place.
    assert forward.step_seconds < backward.step_seconds < step.step_seconds
    assert any(op["bound"] == "ici" for op in step.json["instructions"])
    with pytest.raises(tpusim.Error, match="meta device"):
        tpusim.run(model, batch)


def test_bad_input_is_explained():
    model = tiny("BertModel")
    with pytest.raises(tpusim.Error, match="no scalar loss"):
        tpusim.check(TrainStep(model), tokens())
    with pytest.raises(tpusim.Error, match="return_tensors"):
        tpusim.check(model, {name: value.tolist() for name, value in tokens().items()})
    with pytest.raises(tpusim.Error, match="not the module's"):
        tpusim.run(TrainStep(model, torch.optim.SGD(Classifier().parameters())), tokens())
    with pytest.raises(tpusim.Error, match="returns a Normal"):
        normal = torch.distributions.Normal
        tpusim.run(Forward(lambda self, x, mask: normal(x, 1, validate_args=False)), tokens())
