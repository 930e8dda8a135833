"""Each rule of the table against eager PyTorch."""

import functools
import inspect
from unittest import mock

import pytest
import torch
from aten_cases import CASES, DRAWS, INPUTS
from torch.utils._pytree import tree_leaves

import tpusim
from tpusim.torch._export import _decompositions
from tpusim.torch.aten import RULES


class Program(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return tree_leaves(self.function(*inputs))


@functools.cache
def outcome(function):
    """The results in tpusim and in PyTorch, and the rules that were used."""
    known = INPUTS | {"big": torch.full((20_000,), 0.3)}
    inputs = [known[name] for name in inspect.signature(function).parameters]
    spies = {name: mock.Mock(side_effect=rule) for name, rule in RULES.items()}
    torch.manual_seed(0)
    with mock.patch.dict(RULES, spies):
        ours = tpusim.run(Program(function), *inputs, precision="highest").outputs
    return ours, Program(function)(*inputs), {name for name, spy in spies.items() if spy.called}


@pytest.mark.parametrize("name", CASES)
def test_an_op_gives_what_pytorch_gives(name):
    ours, theirs, _ = outcome(CASES[name])
    assert len(ours) == len(theirs) > 0
    for i, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        tolerance = {"rtol": 2e-5, "atol": 2e-5} if other.dtype == torch.float32 else {}
        torch.testing.assert_close(
            one, other, equal_nan=True, msg=f"result {i}: {{}}".format, **tolerance
        )


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_has_the_distribution_of_pytorchs(name):
    ours, theirs, _ = outcome(DRAWS[name])
    for one, other in zip(ours, theirs, strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        moments = [torch.std_mean(x.float()) for x in (one, other)]
        torch.testing.assert_close(*moments, rtol=0.05, atol=0.03)


def test_each_rule_has_a_case():
    used = set().union(*(outcome(function)[2] for function in (CASES | DRAWS).values()))
    assert sorted(RULES.keys() - used - {"aten::lift_fresh_copy"}) == []  # 2.14 makes it a clone.


def test_core_aten_is_covered():
    def overload(name):
        packet, _, rest = name.removeprefix("aten::").partition(".")
        return getattr(getattr(torch.ops.aten, packet), rest or "default")

    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    core = [op for op in map(overload, names) if torch.Tag.core in op.tags]
    missing = {
        op.name()
        for op in core
        if not (op.name() in RULES or op in _decompositions() or op._can_decompose())
        and not op._schema.is_mutable  # The trace has the op without the effect in its place.
        and not op.name().startswith("aten::sym_")  # Shapes are numbers in the trace.
    }
    assert len(core) > 150
    assert missing == {"aten::nonzero"}
