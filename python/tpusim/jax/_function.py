"""From a JAX function and its arguments to a scenario."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax

from .. import _native
from .._inputs import Carry, Shapes
from .._job import Job, Settings
from ._call import Trace, hide_library_frames, leaf_names, unbound_axis
from ._callbacks import renumbered
from ._cuts import Steps, outputs
from ._lowering import Lowering
from ._memo import Memo, memo_of
from ._objects import holds, is_object
from ._other_bounds import OtherBounds
from ._returns import Returns, Updates
from ._signature import Signature, has_markers, structure
from ._traces import Bounds, Traces


def function_job(
    function: Callable[..., Any], arguments: Sequence[Any], settings: Settings, **options: Any
) -> Job:
    """`options` are those of _JobBuilder."""
    job = Job(settings, _name_of(function))
    signature = Signature(function, arguments, job)
    with memo_of(signature.call) as memo:
        _JobBuilder(job, signature, memo, **options)
    return job


def estimate_job(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    settings: Settings,
    carry: Carry,
    axis_name: str | None,
) -> Job:
    """A function that needs no padder and no replicas is one device's program and nothing more."""
    if not (has_markers(arguments) or carry or axis_name):
        try:
            text = _as_written(function, arguments)
            return Job(settings, _name_of(function), texts={"step.hlo": text})
        except NameError as error:
            if not unbound_axis(error):
                raise
    options = {"axis_name": axis_name, "carry": carry, "for_estimate": True}
    return function_job(function, arguments, settings, **options)


def _as_written(function: Any, arguments: Sequence[Any]) -> str:
    """A jitted function is lowered itself, to keep the layouts and memories of its shardings."""
    if hasattr(function, "_jit_info") and not holds(arguments, is_object):
        hide_library_frames()
        lowering = Lowering(function.trace(*arguments))
    else:
        signature = Signature(function, arguments, Job({}))
        with memo_of(signature.call) as memo:
            lowering = Traces(signature, memo, 1, None).at({}).lowering
    return lowering.text(lowering.constants, whole=False)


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
    """Lowers the function for each set of padded shapes that its data needs, and fills `job`."""

    def __init__(
        self,
        job: Job,
        signature: Signature,
        memo: Memo,
        *,
        axis_name: str | None,
        carry: Carry,
        collect: Any = None,
        shapes: Shapes | None = None,
        for_check: bool = False,
        for_estimate: bool = False,
    ) -> None:
        self.job = job
        self._signature = signature
        self._memo = memo
        self._carry = _carry_map(carry)
        self._for_check = for_check
        self._scenario = signature.to_scenario()
        signature.strengthen(self._carry)
        all_bounds = self._trace_all(axis_name)
        base = max(all_bounds, key=lambda bounds: sum(bounds.values()))
        if for_check:
            all_bounds += self._other_bounds.besides(all_bounds)

        trace = self._traces.at(base)
        results, _ = trace.out_info
        self._parts = self._top_level(results)
        names = [name for part in self._result_names() for name in part]
        updates = {name: f"{name} (updated)" if name in names else name for name in trace.updated}
        modes = _modes(collect, results) + [None] * len(updates)
        job.rebuild = Returns(structure(results), trace.results_graph, names)
        if updates:
            job.updates = Updates.of(signature.call.names, trace.objects, signature.values, updates)
        carried = {name: output for name, output in updates.items() if name in signature.values}
        by_name = dict(zip([*names, *updates.values()], modes, strict=True))
        every_step = for_check or any(modes) or self._carry
        steps: Steps = "none" if for_estimate else "all" if every_step else "last"
        examples = self._other_bounds.examples if for_check else []
        job.scenario = self._scenario | {
            "outputs": outputs(job, self._traces, base, by_name, shapes or {}, steps, examples),
            "carry": carried | dict(self._carried()),
        }
        job.scenario |= self._programs([self._traces.at(b) for b in all_bounds], for_estimate)

    def _programs(self, traces: list[Trace], for_estimate: bool) -> dict[str, Any]:
        """The scenario's entries for the HLO files, their cores and the arrays they capture."""
        job, lowerings = self.job, [trace.lowering for trace in traces]
        constants = {key: array for own in lowerings for key, array in own.constants.items()}
        captured = [
            {"name": f"<captured {i}>", "value": job.add_array(array)}
            for i, array in enumerate(constants.values())
        ]
        partitions = lowerings[0].partitions
        program: dict[str, list[str]] = {}
        for i, lowering in enumerate(lowerings):
            text = renumbered(lowering.text(constants, whole=True), len(job.callbacks))
            job.callbacks += lowering.callbacks
            program.setdefault("hlo", []).append(job.add_text(f"step{i}.hlo", text))
            if for_estimate and partitions > 1:
                name = job.add_text(f"sharded{i}.hlo", lowering.text(constants, whole=False))
                program.setdefault("sharded_hlo", []).append(name)
        cores = (
            {"partitions": partitions} if partitions > 1 else {"replicas": self._traces.mesh.size}
        )
        return cores | {"inputs": self._scenario["inputs"] + captured, "program": program}

    def _trace_all(self, axis_name: str | None) -> list[Bounds]:
        """Finds out whether the function is for replicas or for a mesh, and traces it as such."""
        if known := axis_name or self._memo.axis_name:
            return self._trace_for_replicas(known)
        try:
            return self._trace_without_axis()
        except NameError as error:
            if not (found := unbound_axis(error)):
                raise
            self._memo.axis_name = found
            return self._trace_for_replicas(found)

    def _trace_without_axis(self) -> list[Bounds]:
        """A function's mesh shows once it is lowered, and it may refuse a replica's share."""
        stated = {"tpu", "replicas"} & self.job.settings.keys() or self._signature.states_replicas
        if not stated or self._signature.is_on_mesh():
            all_bounds = self._trace_whole_batch()
            if self._partitions(all_bounds) > 1 or not stated:
                return all_bounds
        try:
            all_bounds = self._trace_for_replicas(None)
        except (TypeError, ValueError):
            with contextlib.suppress(TypeError, ValueError):
                if self._partitions(all_bounds := self._trace_whole_batch()) > 1:
                    return all_bounds
            raise
        return all_bounds if self._partitions(all_bounds) == 1 else self._trace_whole_batch()

    def _partitions(self, all_bounds: list[Bounds]) -> int:
        return self._traces.at(all_bounds[0]).lowering.partitions

    def _trace_whole_batch(self) -> list[Bounds]:
        if self._signature.states_replicas:
            raise _native.Error(
                "a function that names a mesh sees the whole batch, so its data cannot be given "
                "by replica; use Split or Ragged"
            )
        settings = self.job.settings
        self.job.settings = settings | {"replicas": 1}
        try:
            all_bounds = self._trace_for_replicas(None)
        finally:
            self.job.settings = settings
        self.job.scenario = self._scenario | {"replicas": 1}
        partitions = self._partitions(all_bounds)
        if partitions > 1 and (stated := settings.pop("replicas", partitions)) != partitions:
            raise _native.Error(f"replicas={stated}, but the mesh has {partitions} devices")
        return all_bounds

    def _trace_for_replicas(self, axis_name: str | None) -> list[Bounds]:
        """Asks the padder for the bounds of each compilation, and traces the function at each."""
        self.job.scenario = dict(self._scenario)
        scenario = self.job.read()
        self._traces = Traces(self._signature, self._memo, scenario.replicas, axis_name)
        needed = [
            self._signature.bounds_in(shapes)
            for shapes in _native.padded_shapes(scenario, self.job.native_settings())
        ]
        free = {d: max(b[d] for b in needed) for d in self._signature.dims if d.pad_to is None}
        fitting = self._traces.shardable(needed[0] | free, list(free))
        if self._for_check:  # Then even the fullest replica has padding to test.
            self._other_bounds = OtherBounds(self.job, self._traces, scenario, needed, fitting)
            fitting = self._other_bounds.with_room(fitting, free)
        free = {dim: fitting[dim] for dim in free}
        distinct = {tuple((bounds | free).values()): bounds | free for bounds in needed}
        for bounds in distinct.values():
            self._traces.at(bounds)
        return list(distinct.values())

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
