"""A module's gradients, and an optimizer's step."""

import collections
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import torch

from .._native import Error


def _returned_loss(output: Any) -> Any:
    if isinstance(output, Mapping):
        return output.get("loss")
    return getattr(output, "loss", output[0] if isinstance(output, list | tuple) else output)


@dataclass(frozen=True)
class TrainStep:
    """A module's forward and backward pass, for `run`, `check` and `estimate` to take in its place.

    The results are {"loss", "gradients"}, or with an optimizer {"loss", "weights", "optimizer"}.
    Over replicas, the loss and the gradients are averaged, as by DistributedDataParallel. Neither
    the module nor the optimizer is changed.
    """

    module: torch.nn.Module
    optimizer: torch.optim.Optimizer | None = None
    _: KW_ONLY
    loss: Callable[[Any], Any] = _returned_loss
    """From what the module returns to a scalar. By default its `loss`, its first item or itself."""

    def __post_init__(self) -> None:
        if not isinstance(self.module, torch.nn.Module):
            raise TypeError(f"TrainStep takes a module, not {type(self.module).__name__}")
        if not isinstance(self.optimizer, torch.optim.Optimizer | None):
            raise TypeError(f"TrainStep takes an optimizer, not {type(self.optimizer).__name__}")


def loss_and_gradients(
    step: TrainStep, forward: Callable[[], Any], weights: Mapping[str, torch.Tensor]
) -> dict[str, Any]:
    """A weight that the loss does not depend on has no gradient, as in PyTorch."""
    with torch.enable_grad():
        loss = step.loss(forward())
    if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
        raise Error(
            "the module returns no scalar loss; put labels into the batch, "
            "or give TrainStep(module, loss=...) a function of its results"
        )
    if not loss.requires_grad:
        raise Error("the loss depends on no weight that requires a gradient")
    trained = {name: weight for name, weight in weights.items() if weight.requires_grad}
    gradients = torch.autograd.grad(loss, list(trained.values()), allow_unused=True)
    pairs = zip(trained, gradients, strict=True)
    return {"loss": loss, "gradients": {name: own for name, own in pairs if own is not None}}


def optimizer_state(optimizer: torch.optim.Optimizer, names: Mapping[int, str]) -> dict[str, Any]:
    """By the name of a weight. `names` has them by their ids."""
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    if not all(id(weight) in names for weight in weights):
        raise Error("the optimizer has a parameter that is not the module's")
    return {names[id(weight)]: optimizer.state.get(weight, {}) for weight in weights}


def update(
    optimizer: torch.optim.Optimizer,
    names: Mapping[int, str],
    weights: Mapping[str, torch.Tensor],
    gradients: Mapping[str, torch.Tensor],
    state: Mapping[str, dict[str, Any]],
) -> dict[str, Any]:
    """Takes a step with a twin of the optimizer, whose weights and state are the traced ones."""
    twin = object.__new__(type(optimizer))
    vars(twin).update(vars(optimizer))
    twin.state = collections.defaultdict(dict, {weights[name]: own for name, own in state.items()})
    twin.param_groups = [
        group
        | {kernel: False for kernel in ("capturable", "foreach", "fused") if kernel in group}
        | {"params": [weights[names[id(weight)]] for weight in group["params"]]}
        for group in optimizer.param_groups
    ]
    for name, gradient in gradients.items():
        weights[name].grad = gradient
    type(optimizer).step(twin)  # A scheduler binds the instance's `step` to the original.
    return {
        "weights": {name: weights[name] for name in state},
        "optimizer": {name: twin.state[weights[name]] for name in state},
    }
