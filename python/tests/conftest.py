"""Gives JAX the devices that it needs to be the oracle for sharded programs."""

import signal

import jax

jax.config.update("jax_num_cpu_devices", 8)

# A shell's background job ignores Ctrl-C, and so would the scripts that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
