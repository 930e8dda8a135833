"""From a module and its arguments to a JAX function, and so to a job."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import numpy as np
import torch

from .._job import Job, Settings
from .._native import Error
from ..jax._function import function_job
from ._arguments import Arguments, arrays_in
from ._export import Exported, export
from ._interpreter import Interpreter
from ._outputs import Form
from ._tensors import spec_of
from ._training import TrainStep, loss_and_gradients, optimizer_state, update
from ._weights import Weights

_REPLICAS = "replicas"


def module_job(
    program: torch.nn.Module | TrainStep,
    arguments: Sequence[Any],
    settings: Settings,
    *,
    for_estimate: bool = False,
    **options: Any,
) -> Job:
    """`options` are those of a function's job."""
    for name in ("carry", "axis_name"):
        if options[name]:
            raise TypeError(f"only a JAX function takes {name}")
    function = _Function(program, arguments, for_estimate)
    if function.step and {"tpu", "replicas"} & settings.keys():
        options["axis_name"] = function.axis_name = _REPLICAS
    with jax.enable_x64(True):  # PyTorch's integers have 64 bits.
        job = function_job(
            function, function.inputs, settings, for_estimate=for_estimate, **options
        )
    job.rebuild = _Returns(job.rebuild, function.form)
    return job


@dataclass(frozen=True)
class _Returns:
    plain: Callable[[dict[str, Any]], Any]
    form: Form

    def __call__(self, outputs: dict[str, Any]) -> Any:
        return self.form.fill(self.plain(outputs))


class _Function:
    """A module as a function of `inputs`. Each call exports it at the shapes that it is given."""

    form: Form

    def __init__(
        self, program: torch.nn.Module | TrainStep, arguments: Sequence[Any], for_estimate: bool
    ) -> None:
        self.step = program if isinstance(program, TrainStep) else None
        self.axis_name: str | None = None
        module = program.module if isinstance(program, TrainStep) else program
        self._weights = Weights(module)
        self._arguments = Arguments(module, arguments)
        self._optimizer = self.step.optimizer if self.step else None
        weights = {name: _weight(name, own) for name, own in self._weights.tensors.items()}
        # The key's bits, for dropout. `torch.manual_seed` sets them, and PyTorch's state stays.
        key = np.array(divmod(torch.initial_seed(), 2**32), np.uint32)
        state = self._state(weights, for_estimate)
        self.inputs = weights, state, key, *self._arguments.data.values()
        if not for_estimate:
            _require_values(self.inputs)
        self.__name__ = type(module).__name__
        names = ["weights", "optimizer", "key", *self._arguments.data]
        self.__signature__ = _signature(names)

    def __reduce__(self) -> NoReturn:
        raise TypeError("the state of a module cannot be read, so its traces are not kept")

    def __call__(self, weights: Any, state: Any, key: jax.Array, *data: Any) -> Any:
        interpreter = Interpreter(key)
        given: Any = weights, dict(zip(self._arguments.data, data, strict=True))
        results = self._run(interpreter, export(self._forward, self._weights, given), given)
        if self.axis_name:
            results = jax.lax.pmean(results, self.axis_name)
        if self._optimizer is None:
            return results
        given = weights, results["gradients"], state
        loss_form, exported = self.form.parts["loss"], self._export_update(*given)
        # An optimizer writes in place, so the new weights need no memory of their own.
        step = jax.jit(lambda *all: self._run(interpreter, exported, all), donate_argnums=(0, 2))
        updated = step(*given)
        self.form = Form(dict, {"loss": loss_form} | self.form.parts)
        return {"loss": results["loss"]} | updated

    def _forward(self, weights: Mapping[str, torch.Tensor], data: Mapping[str, Any]) -> Any:
        forward = functools.partial(self._arguments.call, data)
        return loss_and_gradients(self.step, forward, weights) if self.step else forward()

    def _run(self, interpreter: Interpreter, exported: Exported, arguments: Any) -> Any:
        self.form = exported.form
        leaves = interpreter.run(exported.module, jax.tree.leaves(arguments))
        return exported.results.unflatten(leaves)

    def _export_update(self, *arguments: Any) -> Exported:
        step = functools.partial(update, self._optimizer, self._weights.names)  # type: ignore[arg-type]
        return export(step, self._weights, arguments)

    def _state(self, weights: Mapping[str, Any], for_estimate: bool) -> Any:
        """An optimizer makes its state in its first step, but an estimate is for a later one."""
        if self._optimizer is None:
            return {}
        state = arrays_in(optimizer_state(self._optimizer, self._weights.names))
        if not for_estimate or any(state.values()):
            return state
        trained = {n: weights[n] for n in state if self._weights.tensors[n].requires_grad}
        first = self._export_update(weights, trained, state)
        nodes = first.module.graph.output_node().args[0]
        return first.results.unflatten(spec_of(n.meta["val"]) for n in nodes)["optimizer"]  # type: ignore[union-attr]


def _weight(name: str, tensor: torch.Tensor) -> Any:
    try:
        return arrays_in(tensor)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"the weight {name!r} is not a plain, dense tensor: {error}") from error


def _require_values(inputs: Any) -> None:
    for path, leaf in jax.tree.leaves_with_path(inputs):
        if isinstance(leaf, jax.ShapeDtypeStruct):
            name = jax.tree_util.keystr(path[1:]) or "an argument"
            raise Error(f"{name} is on the meta device and has no values; only estimate takes that")


def _signature(names: Sequence[str]) -> inspect.Signature:
    """Inputs are called after a function's parameters. The rest are `args[i]`."""
    usable = []
    for name in names:
        if not name.isidentifier():
            break
        usable.append(f"{name}_" if name in usable else name)
    kind = inspect.Parameter.POSITIONAL_ONLY
    return inspect.Signature([inspect.Parameter(name, kind) for name in usable])
