"""The Python side of `tpusim launch`, which calls `install` in each process that imports JAX."""

import functools
import importlib
from typing import Any

import jax
from jax._src import xla_bridge

from ..jax._lowering import install_rules
from . import _compiler, _script

_pjrt: Any = importlib.import_module("._pjrt", __name__)


def install() -> None:
    """Makes the simulated slice JAX's "tpu" backend."""
    _pjrt.connect(_compiler.partition, _script.current_line)
    make_client = functools.partial(xla_bridge.make_tpu_client, _pjrt.__file__)
    xla_bridge.register_backend_factory("tpu", make_client, priority=300, fail_quietly=False)
    install_rules()
    # Nothing here is worth keeping, and a real TPU may share the cache.
    jax.config.update("jax_enable_compilation_cache", False)
    _stand_in_for_cluster()
    _script.watch_compilations()
    _script.watch_pmap()


def _stand_in_for_cluster() -> None:
    """One process holds the whole slice, so there is nobody to look for or to wait for."""
    is_initialized = False

    def initialize(*args: Any, **kwargs: Any) -> None:
        nonlocal is_initialized
        is_initialized = True

    jax.distributed.initialize = initialize
    jax.distributed.is_initialized = lambda: is_initialized
