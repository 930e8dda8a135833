"""The JAX front end: from functions and StableHLO to jobs. Only this package imports JAX."""
