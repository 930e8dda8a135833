"""StableHLO as a program."""

import json
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim

X = np.array([1, 2, 3], "f")


@jax.jit
def function(unused, x):
    return jnp.cumsum(x)


def exported(*platforms):
    return jax.export.export(function, platforms=platforms)(0.0, X)


FORMS = {
    "text": lambda: jax.jit(function, keep_unused=True).lower(0.0, X).as_text(debug_info=True),
    "export": lambda: bytes(exported("cpu").serialize()),
    "export for two platforms": lambda: bytes(exported("cpu", "tpu").serialize()),
    "bytecode": lambda: (
        jax.export.export(jax.jit(function, keep_unused=True))(0.0, X).mlir_module_serialized
    ),
}


def scenario(folder, program):
    (folder / "program").write_bytes(program.encode() if isinstance(program, str) else program)
    inputs = [{"name": "a", "value": 0}, {"name": "b", "per_replica": [[1, 2, 3], [4]]}]
    (folder / "s.json").write_text(json.dumps({"inputs": inputs, "program": {"hlo": "program"}}))
    return folder / "s.json"


@pytest.mark.parametrize("form", FORMS)
def test_each_form_runs(form, tmp_path):
    program = FORMS[form]()
    assert tpusim.run(program, 0.0, X).outputs["out0"].tolist() == [1, 3, 6]
    assert tpusim.run(scenario(tmp_path, program)).on(1)["out0"].tolist() == [4, 4, 4]
    assert tpusim.estimate(program).json == tpusim.estimate(tmp_path / "program").json


def test_an_export_is_a_function_even_with_symbolic_shapes():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f")
    symbolic = jax.export.export(function)(0.0, shape)
    for program in symbolic, symbolic.call:
        result = tpusim.run(program, 0.0, tpusim.Split(X), replicas=2, collect="concat")
        assert result.outputs.tolist() == [1, 3, 3]
    with pytest.raises(tpusim.Error, match="symbolic shapes"):
        tpusim.estimate(bytes(symbolic.serialize()))


def test_estimate_partitions_it():
    mesh = AbstractMesh((8,), ("d",), (AxisType.Auto,))
    x = jax.ShapeDtypeStruct((8192, 1024), "f", sharding=NamedSharding(mesh, P("d")))
    text = jax.jit(jnp.sin).trace(x).lower(lowering_platforms=("tpu",)).as_text()
    assert tpusim.estimate(text).peak_bytes == 2 * 4 * 1024 * 1024


def test_the_command_line_asks_the_package(tmp_path):
    def run(program):
        command = [shutil.which("tpusim"), "run", scenario(tmp_path, program), "--json"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    outputs = json.loads(run(FORMS["export"]()).stdout)["steps"][0]["outputs"]
    assert outputs["out0"][0]["data"] == [1, 3, 6]
    broken = run(FORMS["text"]().replace("stablehlo.add", "stablehlo.oops"))
    assert broken.returncode == 2
    assert "cannot read this StableHLO" in broken.stderr


def test_a_refusal_names_the_users_line():
    def foreign(x):
        return jax.ffi.ffi_call("mystery", x)(x)

    for program in foreign, jax.jit(foreign).lower(X).as_text(debug_info=True):
        line = foreign.__code__.co_firstlineno + 1
        with pytest.raises(tpusim.Error, match=f"test_stablehlo.py:{line}.*mystery"):
            tpusim.run(program, X)
