"""From PyTorch code to a graph of the ops in the table, each with its place in the model.

This drives the tracer behind `torch.export`, in one pass where that takes two and three times as
long. The code runs on fake tensors, writes through views become ops without effects, and autograd
may run inside, so gradients are PyTorch's own.
"""

import contextlib
import functools
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from .._native import Error
from ._known_values import KnownValues
from ._outputs import Form, take_apart
from ._places import Frames, Place
from ._tensors import torch_type
from ._weights import Weights
from .aten import RULES

_BRANCH = (
    "Python reads a value that depends on the data, and a TPU's program is fixed before it sees "
    "any; use torch.where or torch.cond"
)


@dataclass(frozen=True)
class Exported:
    module: torch.fx.GraphModule
    """From the leaves of the arguments to those of the results."""
    results: Any
    """Their pytree, whose leaves are the tensors."""
    form: Form


def export(
    function: Callable[..., Any], weights: Weights, arguments: tuple[dict[str, Any], ...]
) -> Exported:
    """Traces `function(*arguments)`, of whose arrays only the shapes and types count.

    The first argument holds the weights by name. They stand in the module during the call.
    """
    tree: Any
    leaves, tree = jax.tree.flatten(arguments)
    names = sorted(arguments[0])  # As JAX orders them.
    fake_mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    with fake_mode:
        fakes = [torch.empty(x.shape, dtype=torch_type(x.dtype), device="cpu") for x in leaves]
    for name, fake in zip(names, fakes, strict=False):
        fake.requires_grad_(weights.tensors[name].requires_grad)
    found = []

    def flat(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        with FunctionalTensorMode():
            given = tree.unflatten(map(FunctionalTensor.to_functional, tensors))
            known = KnownValues([weights.tensors[name] for name in names])
            with weights.replaced_by(given[0]), _Observer(weights.paths, known, sys._getframe()):
                form, plain = take_apart(function(*given))
            results, structure = jax.tree.flatten(plain)
            found.append((structure, form))
            return [x.from_functional() if isinstance(x, FunctionalTensor) else x for x in results]

    try:
        with _as_for_export():
            module = make_fx(flat, _decompositions(), tracing_mode="fake")(fakes)
    except Error:
        raise
    except Exception as error:
        place = Place.of(reversed(list(traceback.walk_tb(error.__traceback__))), weights.paths)
        raise place.refusal(_reason(error)) from error
    return Exported(module, *found[0])


def _reason(error: Exception) -> str:
    if isinstance(error, DataDependentOutputException | GuardOnDataDependentSymNode):
        return _BRANCH
    return f"this cannot be exported ({type(error).__name__}: {str(error).partition(chr(10))[0]})"


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    known = decomposition_table | dict(core_aten_decompositions().items())
    return {op: way for op, way in known.items() if op.name() not in RULES}


@contextlib.contextmanager
def _as_for_export() -> Iterator[None]:
    """Libraries leave out their checks of values, and PyTorch its fused kernels for the CPU."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            _compiling_state_context(),
            enable_python_dispatcher(),
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            torch.inference_mode(False),
            torch.no_grad(),
            torch.fx.traceback.preserve_node_meta(),
        ):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)


class _Observer(TorchDispatchMode):
    """Sees each op as the model calls it, and labels the nodes that come of it with its place."""

    supports_higher_order_operators = True

    def __init__(self, paths: Mapping[int, str], known: KnownValues, root: Any) -> None:
        TorchDispatchMode.__init__(self)
        self._paths = paths
        self._known = known
        self._root = root
        self._forward_places: dict[int, Place] = {}

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or else torch.cond could not find the tensors that its branches capture."""
        return True

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if op is torch.ops.prim.device.default:
            return op(*args)
        with torch.fx.traceback.annotate({"place": self._place()}):
            if op is torch.ops.aten._local_scalar_dense.default:
                value = self._known.value_of(args[0])
                if value is not None:
                    return value
            return op(*args, **(kwargs or {}))

    def _place(self) -> Place:
        """An op of the backward pass has the place of the op that it is the gradient of."""
        place = Place.of(self._frames(), self._paths)
        node = torch._C._current_autograd_node()
        if node is None:
            self._forward_places.setdefault(torch.autograd._get_sequence_nr() - 1, place)
        return place if node is None or place.file else self._forward_place(node)

    def _forward_place(self, node: Any) -> Place:
        return self._forward_places.get(node._sequence_nr(), Place())

    def _frames(self) -> Frames:
        stack = traceback.walk_stack(sys._getframe())
        return itertools.takewhile(lambda entry: entry[0] is not self._root, stack)
