"""Gives JAX the devices that it needs to be the oracle for sharded programs."""

import jax

jax.config.update("jax_num_cpu_devices", 8)
