"""The commands. Each takes a JAX function or a PyTorch module with its arguments, or a scenario."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeGuard, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, dense
from ._host import CheckHost
from ._inputs import Carry, Shapes
from ._job import Job, Settings, StrPath, whole_number
from ._results import Buckets, Check, Estimate, Run

if TYPE_CHECKING:
    from .torch import TrainStep

Program: TypeAlias = "Callable[..., Any] | TrainStep | StrPath | bytes | Mapping[str, Any]"


def _is_torch(program: Any) -> bool:
    """A module or a TrainStep. It tells without importing PyTorch."""
    homes = {kind.__module__ for kind in type(program).__mro__}
    return not homes.isdisjoint(["torch.nn.modules.module", "tpusim.torch._training"])


def _is_jax(program: Any) -> TypeGuard[Callable[..., Any]]:
    """A function, or what `jax.export` has made of one."""
    return callable(program) or hasattr(program, "mlir_module_serialized")


def _job(
    program: Any,
    arguments: Sequence[Any],
    settings: Settings,
    for_check: bool = False,
    **options: Any,
) -> Job:
    if _is_torch(program):
        from .torch._function import module_job  # It imports PyTorch and JAX.

        return module_job(program, arguments, settings, for_check=for_check, **options)
    if _is_jax(program):
        from .jax._function import function_job  # It imports JAX.

        return function_job(program, arguments, settings, for_check=for_check, **options)
    is_module = isinstance(program, bytes | bytearray) or (
        isinstance(program, str) and "\n" in program
    )
    for_estimate = options.pop("for_estimate", False)
    for name, value in {"arguments": not is_module and arguments, **options}.items():
        if value:
            raise TypeError(f"only a function takes {name}; a scenario states its own")
    if is_module:
        return Job.of_module(program, arguments, settings, for_estimate=for_estimate)
    return Job.of(program, settings)


def run(
    program: Program,
    /,
    *arguments: Any,
    collect: Any = None,
    shapes: Shapes | None = None,
    carry: Carry = 0,
    axis_name: str | None = None,
    **settings: Unpack[Settings],
) -> Run:
    """Runs every step on the simulated replicas.

    Args:
      program: what one replica does, as under `jax.pmap`; a PyTorch module; or a scenario.
      arguments: pytrees of arrays and of markers such as Split, Ragged and Mask.
      collect: "concat", "sum" or None for each result, as a prefix of the results' pytree.
      shapes: by a result's name, the Dim or None of each axis, in place of those inferred.
      carry: how many leading results are the next step's leading arguments, or a mapping from
        the position of an argument to that of a result.
      axis_name: the collectives' axis. By default it is the one that the function uses.
      settings: `tpu`, `replicas`, `precision`, `steps`, `threads`, `max_memory`, `max_iterations`.
    """
    options = {"collect": collect, "shapes": shapes, "carry": carry, "axis_name": axis_name}
    return Run(_job(program, arguments, settings, **options))


def check(
    program: Program,
    /,
    *arguments: Any,
    carry: Carry = 0,
    axis_name: str | None = None,
    shapes: Shapes | None = None,
    select: Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    **settings: Unpack[Settings],
) -> Check:
    """Finds results that depend on padding. `select` names outputs; the rest is as in `run`."""
    job = _job(
        program,
        arguments,
        settings,
        for_check=True,
        shapes=shapes,
        carry=carry,
        axis_name=axis_name,
    )
    names = [select] if isinstance(select, str) else list(select)
    rendered, gaps = _native.check(
        job.read(),
        job.native_settings(CheckHost),
        rtol,
        atol,
        names,
        of_function=_is_torch(program) or _is_jax(program),
        shows_progress=os.isatty(2),
    )
    return Check(rendered, job, gaps)


def estimate(
    program: Program,
    /,
    *arguments: Any,
    carry: Carry = 0,
    axis_name: str | None = None,
    **settings: Unpack[Settings],
) -> Estimate:
    """Predicts memory and step time on the real slice. ShapeDtypeStructs will do for arrays.

    Besides what `run` takes, `program` may be an HLO file, or a jitted function that is sharded
    over a `jax.sharding.AbstractMesh`.
    """
    if _is_jax(program) and not _is_torch(program):
        from .jax._function import estimate_job  # It imports JAX.

        job = estimate_job(program, arguments, settings, carry, axis_name)
    else:
        job = _job(
            program, arguments, settings, carry=carry, axis_name=axis_name, for_estimate=True
        )
    if job.scenario is None and not job.path.lower().endswith(".json"):
        parsed = next(iter(job.parsed(shapes_only=True).values()), None)
        return Estimate(_native.estimate_hlo(job.path, parsed, job.native_settings()), job)
    return Estimate(_native.estimate(job.read(shapes_only=True), job.native_settings()), job)


def buckets(
    lengths: ArrayLike | StrPath,
    /,
    count: int = 8,
    *,
    multiple_of: int = 1,
    max: int | None = None,
    batch: int | None = None,
    cost: Literal["linear", "quadratic"] = "linear",
    column: str = "",
) -> Buckets:
    """Finds the `count` padded sizes that waste least, for a vector of lengths or a file of them.

    `max` is the last bucket, and `batch` consecutive lengths are padded together.
    """
    if cost not in ("linear", "quadratic"):
        raise _native.Error(f"the cost {cost!r} is neither 'linear' nor 'quadratic'")
    options = (
        whole_number("count", count),
        whole_number("multiple_of", multiple_of),
        None if max is None else whole_number("max", max),
        None if batch is None else whole_number("batch", batch),
        cost == "quadratic",
    )
    return Buckets(_native.buckets(_lengths(lengths, column), column, *options, _native.Settings()))


def _lengths(lengths: ArrayLike | StrPath, column: str) -> str | Array:
    if isinstance(lengths, str | os.PathLike):
        return os.fspath(lengths)
    if column:
        raise _native.Error("only a file has columns")
    given = np.asarray(lengths)
    if given.ndim == 1 and given.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            whole = given.astype(np.int64, copy=False)
        if np.array_equal(given, whole):
            return dense(whole)
    raise _native.Error("the lengths must be a vector of whole numbers")
