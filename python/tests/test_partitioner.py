"""The road from StableHLO to a device's program."""

import jax
import jax.numpy as jnp
import pytest
from jax.extend import backend
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim
from tpusim.jax._partitioner import device_program

MESH = AbstractMesh((4, 2), ("data", "model"), (AxisType.Auto,) * 2)


def spec(shape, *axes):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=NamedSharding(MESH, P(*axes)))


def step(w, x):
    layer = jax.checkpoint(lambda w: jnp.tanh(x @ w).at[jnp.argmax(x, 1)].add(1).sum())
    return w - jax.grad(layer)(w), jnp.linalg.qr(w[:4, :4].astype("f"))[0]


ARGUMENTS = spec((16, 32), None, "model"), spec((64, 16), "data")


def as_text(function, *arguments):
    return function.trace(*arguments).lower(lowering_platforms=("tpu",)).as_text(debug_info=True)


def test_it_stops_after_the_partitioner():
    program = device_program(as_text(jax.jit(step, donate_argnums=0), *ARGUMENTS))
    header = program.text.partition("\n")[0]
    assert header.startswith("HloModule jit_step,")
    assert "input_output_alias" in header
    assert (program.replicas, program.partitions) == (1, 8)
    for kept in "bf16[16,16]{1,0} all-reduce(", "opt-barrier(", '"Qr"', "test_partitioner.py":
        assert kept in program.text
    assert " fusion(" not in program.text
    assert len(program.parameter_shardings) == 2
    assert len(program.result_sharding.tuple_shardings) == 2


def test_it_takes_what_a_plug_in_is_given():
    vhlo = jax.export.export(jax.jit(step), platforms=["tpu"])(*ARGUMENTS).mlir_module_serialized
    order = [[0, 1, 2, 3, 7, 6, 5, 4]]
    options = backend.get_compile_options(1, 8, order, {"xla_tpu_scoped_vmem_limit_kib": 1})
    options.parameter_is_tupled_arguments = True
    assert "bf16[16,16]{1,0} parameter(1)" in device_program(vhlo, options.SerializeAsString()).text


def test_offloading_is_kept():
    def offload(x):
        return jax.device_put(jax.device_put(x + x, jax.memory.Space.Host), jax.memory.Space.Device)

    text = device_program(as_text(jax.jit(offload), ARGUMENTS[1])).text
    assert text.index("MoveToHost") < text.index("MoveToDevice")


def test_jax_still_compiles_afterwards_and_bad_text_is_an_error():
    assert device_program(as_text(jax.jit(jnp.sin), 1.0)).partitions == 1
    assert jax.jit(lambda x: x + 41)(1) == 42
    with pytest.raises(tpusim.Error, match="cannot read"):
        device_program("module { oops }")
