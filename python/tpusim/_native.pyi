from collections.abc import Callable
from typing import Any, TypeAlias, TypedDict

from numpy.typing import NDArray

Lent: TypeAlias = tuple[str, list[int], NDArray[Any]]
Borrowed: TypeAlias = tuple[NDArray[Any], str]

class Error(ValueError): ...
class Deadlock(Error): ...

class Settings:
    def __init__(
        self,
        tpu: str | None = None,
        replicas: int | None = None,
        precision: str | None = None,
        steps: int | None = None,
        threads: int | None = None,
        max_memory: int | None = None,
        max_iterations: int | None = None,
    ) -> None: ...
    def set_host(
        self, host: Callable[[int, list[Lent], list[str]], list[NDArray[Any]]], /
    ) -> None: ...

class Hlo: ...

class Rendered:
    json: str
    text: str
    html: str

class Scenario:
    replicas: int

class Ran(TypedDict):
    outputs: dict[str, list[Lent]]
    collected: dict[str, Lent]
    compilations: int
    waste: float
    text: str

def is_stablehlo(program: bytes, /) -> bool: ...
def parse_hlo(path: str, text: str, shapes_only: bool, /) -> Hlo: ...
def read(
    path: str,
    text: str | None,
    arrays: dict[str, Borrowed],
    parsed: dict[str, Hlo],
    shapes_only: bool,
    settings: Settings,
) -> Scenario: ...
def padded_shapes(scenario: Scenario, settings: Settings, /) -> list[list[list[int]]]: ...
def real_sizes(
    scenario: Scenario, settings: Settings, last_step: bool, /
) -> list[dict[str, int]]: ...
def run(scenario: Scenario, settings: Settings, /) -> Ran: ...
def padding_page(scenario: Scenario, settings: Settings, /) -> str: ...
def check(
    scenario: Scenario,
    settings: Settings,
    rtol: float | None,
    atol: float | None,
    select: list[str],
    of_function: bool,
    shows_progress: bool,
) -> tuple[Rendered, dict[str, str]]: ...
def unpadded_sizes(scenario: Scenario, settings: Settings, /) -> list[dict[str, int]]: ...
def estimate(scenario: Scenario, settings: Settings, /) -> Rendered: ...
def estimate_hlo(path: str, parsed: Hlo | None, settings: Settings) -> Rendered: ...
def buckets(
    source: str | NDArray[Any],
    column: str,
    count: int,
    multiple_of: int,
    max: int | None,
    batch: int | None,
    quadratic: bool,
    settings: Settings,
) -> Rendered: ...
def pad(
    arrays: list[NDArray[Any]], pad_value: Borrowed, policies: dict[int, str], /
) -> tuple[Lent, Lent]: ...
def write_text(path: str, text: str, /) -> None: ...
def write_array(path: str, array: Borrowed, /) -> None: ...
