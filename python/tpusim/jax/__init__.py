"""The JAX front end: from functions and StableHLO to jobs."""

# Under `tpusim launch` this import loads modules of this package, so none may be half done.
import jax  # noqa: F401
