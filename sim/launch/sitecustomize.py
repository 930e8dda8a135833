"""Hands JAX the simulated slice as soon as it is imported.

`tpusim launch` puts this file at the front of PYTHONPATH, so each Python of its command runs it.
"""

import importlib.machinery
import importlib.util
import os
import sys

_NO_PLUGIN = """tpusim: {python} cannot load tpusim's plug-in ({cause}).
Install the package into that Python, from tpusim's source:
  {python} -m pip install /path/to/tpusim"""


def _install():
    try:
        from tpusim.launch import install
    except ImportError as error:
        print(_NO_PLUGIN.format(python=sys.executable, cause=error), file=sys.stderr)
        raise SystemExit(2) from None
    install()


class _AfterJax:
    """An import hook that finds JAX as the other finders do."""

    def find_spec(self, name, path=None, target=None):
        if name != "jax":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_install(module):
                execute(module)
                if module.__name__ == "jax":
                    _install()

            spec.loader.exec_module = execute_and_install
        return spec


def _run_hidden_sitecustomize():
    here = os.path.dirname(__file__)
    rest = [folder for folder in sys.path if os.path.abspath(folder) != here]
    if spec := importlib.machinery.PathFinder.find_spec(__name__, rest):
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


sys.meta_path.insert(0, _AfterJax())
_run_hidden_sitecustomize()
