"""From a JAX function and its arguments to a scenario."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
from jax.sharding import AbstractMesh, AxisType

from .. import _native
from .._inputs import Carry, Shapes
from .._job import Job, Settings
from ._cuts import outputs
from ._lowering import hlo_text, lower_device, unbound_axis
from ._signature import Signature, has_markers, leaf_names, structure
from ._traces import Bounds, Traces

_UNUSED_AXIS = "tpusim_replicas"


def function_job(
    function: Callable[..., Any], arguments: Sequence[Any], settings: Settings, **options: Any
) -> Job:
    """`options` are those of _JobBuilder."""
    return _JobBuilder(function, arguments, settings, **options).job


def estimate_job(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    settings: Settings,
    carry: Carry,
    axis_name: str | None,
) -> Job:
    """A function that needs no padder and no replicas keeps its own shardings and donations."""
    if not (has_markers(arguments) or carry or axis_name):
        try:
            texts = {"step.hlo": lower_device(function, arguments)}
            return Job(settings, _name_of(function), texts=texts)
        except NameError as error:
            if not (axis_name := unbound_axis(error)):
                raise
    return function_job(function, arguments, settings, axis_name=axis_name, carry=carry)


def _name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "function")


def _carry_map(carry: Carry) -> Mapping[int, int]:
    if isinstance(carry, Mapping):
        return carry
    if not hasattr(carry, "__index__") or carry < 0:
        raise _native.Error(f"carry={carry!r} is neither a count of results nor a mapping")
    return {i: i for i in range(carry)}


def _modes(collect: Any, results: Any) -> list[str | None]:
    """`collect` is a prefix of the results' pytree. Gives its entry for each leaf."""
    if type(collect) in (tuple, list) and type(results) in (tuple, list):
        collect = type(results)(collect)
    modes: list[str | None] = []
    try:
        jax.tree.map(
            lambda mode, part: modes.extend([mode] * len(jax.tree.leaves(part))),
            collect,
            results,
            is_leaf=lambda mode: mode is None,
        )
    except ValueError as error:
        raise _native.Error(
            f"collect={collect!r} is not a prefix of the results, {structure(results)}"
        ) from error
    return modes


class _JobBuilder:
    """Lowers the function for each set of padded shapes that its data needs."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        settings: Settings,
        *,
        axis_name: str | None,
        carry: Carry,
        collect: Any = None,
        shapes: Shapes | None = None,
        for_check: bool = False,
    ) -> None:
        self.job = Job(settings, _name_of(function))
        self._function = function
        self._carry = _carry_map(carry)
        self._signature = Signature(function, arguments, self.job)
        self._scenario = self._signature.to_scenario()
        try:
            all_bounds = self._trace_all(axis_name, for_check)
        except NameError as error:
            if axis_name or not (axis_name := unbound_axis(error)):
                raise
            all_bounds = self._trace_all(axis_name, for_check)
        base = max(all_bounds, key=lambda bounds: sum(bounds.values()))
        if for_check:
            all_bounds += self._second_bound(all_bounds)

        results = self._traces.at(base).out_info
        self._parts = self._top_level(results)
        names = [name for part in self._result_names() for name in part]
        tree = structure(results)
        self.job.rebuild = lambda outputs: tree.unflatten(outputs[name] for name in names)
        self.job.texts = {
            f"step{i}.hlo": hlo_text(self._traces.at(bounds)) for i, bounds in enumerate(all_bounds)
        }
        self.job.scenario = self._scenario | {
            "replicas": self._traces.mesh.size,
            "program": {"hlo": list(self.job.texts)},
            "outputs": outputs(self._traces, base, names, _modes(collect, results), shapes or {}),
            "carry": dict(self._carried()),
        }

    def _trace_all(self, axis_name: str | None, for_check: bool) -> list[Bounds]:
        """Asks the padder for the bounds of each compilation, and traces the function at each."""
        self.job.scenario = dict(self._scenario)
        stated = {"tpu", "replicas"} & self.job.settings.keys() or self._signature.states_replicas
        if not stated and not axis_name:
            self.job.scenario["replicas"] = 1
        scenario = self.job.read()
        mesh = AbstractMesh((scenario.replicas,), (axis_name or _UNUSED_AXIS,), (AxisType.Auto,))
        self._traces = Traces(self._function, self._signature, mesh)
        needed = [
            self._signature.bounds_in(shapes)
            for shapes in _native.padded_shapes(scenario, self.job.native_settings())
        ]
        free = {d: max(b[d] for b in needed) for d in self._signature.dims if d.pad_to is None}
        if for_check:  # Then even the fullest replica has padding to test.
            roomy, _ = self._traces.enlarged(needed[0] | free, list(free))
            free = {dim: roomy[dim] for dim in free}
        distinct = {tuple((bounds | free).values()): bounds | free for bounds in needed}
        for bounds in distinct.values():
            self._traces.at(bounds)
        return list(distinct.values())

    def _second_bound(self, all_bounds: list[Bounds]) -> list[Bounds]:
        """For the test 'bound': one that holds every step and is larger, if there is any."""
        largest = {dim: max(bounds[dim] for bounds in all_bounds) for dim in self._signature.dims}
        larger, refused = self._traces.enlarged(largest, self._signature.dims)
        if refused:
            self.job.notes["bound"] = "; ".join(
                f"the function takes no larger {self._signature.dim_names[dim]!r} "
                f"({type(error).__name__}: {str(error).partition(chr(10))[0]})"
                for dim, error in refused.items()
            )
        return [larger] if larger != largest else []

    def _top_level(self, results: Any) -> list[Any]:
        """The results that positions count: the items of a plain tuple, or else the whole."""
        arguments = self._signature.arguments
        is_state = (
            self._carry == {0: 0} and arguments and structure(results) == structure(arguments[0])
        )
        return list(results) if type(results) in (tuple, list) and not is_state else [results]

    def _result_names(self) -> Iterator[list[str]]:
        """A result is called after the argument that it is the new value of."""
        arguments = self._signature.arguments
        fed = {result: argument for argument, result in self._carry.items()}
        if not (
            set(fed) <= set(range(len(self._parts)))
            and set(self._carry) <= set(range(len(arguments)))
        ):
            raise _native.Error(
                f"carry={self._carry}, but there are {len(arguments)} arguments "
                f"and {len(self._parts)} results"
            )
        for i, part in enumerate(self._parts):
            prefix = "out" if len(self._parts) == 1 else f"out[{i}]"
            if i in fed:
                prefix = self._signature.names[fed[i]]
            elif (
                i < len(arguments)
                and i not in self._carry
                and structure(part) == structure(arguments[i])
            ):
                is_array = jax.tree_util.all_leaves([part])
                prefix = prefix if is_array else self._signature.names[i]
            yield leaf_names(prefix, part)

    def _carried(self) -> Iterator[tuple[str, str]]:
        result_names = list(self._result_names())
        for argument, result in self._carry.items():
            name, value = self._signature.names[argument], self._signature.arguments[argument]
            if structure(value) != structure(self._parts[result]):
                raise _native.Error(f"carry: result {result} is not a pytree like {name}")
            yield from zip(leaf_names(name, value), result_names[result], strict=True)
