"""What needs no JAX: scenario files and dicts, the padder and buckets."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tpusim

SCENARIOS = Path(__file__).parents[2] / "scenarios"


def echo(**source) -> dict:
    return {"inputs": [{"name": "x", **source}], "outputs": ["x"]}


def test_import_leaves_jax_alone():
    code = "import sys, tpusim; tpusim.pad([[1]]); sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_runs_a_file():
    result = tpusim.run(SCENARIOS / "padding_map.json")
    assert result.outputs["total"] == 21
    assert result.outputs["local"].arrays == [6, 4, 0, 11]
    assert result.on(3) == {"local": 11, "total": 21}
    assert (result.replicas, result.compilations, result.waste) == (4, 1, 0.5)
    assert "1 step on 4 replicas" in repr(result)
    assert tpusim.check(SCENARIOS / "static_hlo.json").verdict == "clean"
    assert tpusim.estimate(SCENARIOS / "static_hlo.hlo", tpu="v4-8").fits


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", ">f4", ml_dtypes.bfloat16])
def test_arrays_of_any_type_and_layout_come_back(dtype):
    array = (np.arange(6).reshape(2, 3) % 4).astype(dtype).T
    back = tpusim.run(echo(value=array)).outputs["x"]
    assert back.dtype.name == array.dtype.name
    assert back.tolist() == array.tolist()


def test_arrays_are_not_copied_and_outlive_the_run():
    array = np.arange(1000.0)
    back = tpusim.run(echo(value=array)).outputs["x"]
    assert np.shares_memory(array, back)
    assert not back.flags.writeable
    del array
    assert back[999] == 999


def test_errors_are_exceptions():
    with pytest.raises(tpusim.Error, match="u8 cannot hold 300"):
        tpusim.run(echo(value=np.array([300]), dtype=np.uint8))
    with pytest.raises(tpusim.Error, match="float128"):
        tpusim.run(echo(value=np.zeros(1, np.longdouble)))
    with pytest.raises(tpusim.Error, match=r"cannot hold \{1\}"):
        tpusim.run(echo(value={1}))
    with pytest.raises(TypeError, match="unknown setting 'replica'"):
        tpusim.run(echo(value=1), replica=2)


@pytest.mark.parametrize(
    ("command", "options", "error", "message"),
    [
        (tpusim.estimate, {"steps": -1}, tpusim.Error, "steps is -1"),
        (tpusim.estimate, {"precision": "high"}, tpusim.Error, "'high' is neither"),
        (tpusim.run, {"max_memory": "4GiB"}, TypeError, "max_memory must be an int"),
        (tpusim.run, {"threads": 2**40}, tpusim.Error, "at most 1024"),
        (tpusim.run, {"carry": 1}, TypeError, "only a function takes carry"),
        (tpusim.check, {"rtol": float("nan")}, tpusim.Error, "rtol and atol must be finite"),
    ],
)
def test_bad_settings_are_named(command, options, error, message):
    file = "static_hlo.hlo" if command is tpusim.estimate else "static_hlo.json"
    with pytest.raises(error, match=message):
        command(SCENARIOS / file, **options)


def test_markers_refuse_what_is_not_a_dimension():
    for make in (tpusim.SizeOf, tpusim.Mask, lambda rows: tpusim.Split([1], rows)):
        with pytest.raises(TypeError, match=r"takes a Dim.*not 'n'"):
            make("n")
    with pytest.raises(TypeError, match="axis: Dim"):
        tpusim.Ragged([[1]], tpusim.Dim())


def test_a_saved_job_finds_its_hardware_file(tmp_path, monkeypatch):
    monkeypatch.chdir(SCENARIOS.parent / "configs")
    saved = tpusim.run(echo(value=1), tpu="v4.json:v4-16").save(tmp_path)
    assert tpusim.run(saved).replicas == 8


def test_the_command_replays_a_saved_dict(tmp_path):
    scenario = echo(per_replica=[np.ones(2, "i2"), np.ones(0, "i2")], pad_value=np.int16(3))
    saved = tpusim.run(scenario, tpu="v4-8").save(tmp_path)
    command = "tpusim"
    printed = json.loads(subprocess.check_output([command, "run", saved, "--json"]))
    assert printed["tpu"] == "v4-8"
    assert printed["steps"][0]["outputs"]["x"][0] == {"dtype": "s16", "shape": [2], "data": [1, 1]}


@pytest.mark.parametrize("command", [tpusim.run, tpusim.check, tpusim.estimate])
def test_other_threads_run_and_ctrl_c_stops_a_job(command):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        command(echo(per_replica=[[1], [1, 2]] * 4), steps=100_000_000)


def test_names_stay_text_in_a_notebook():
    scenario = {"inputs": [{"name": "<img src=x>", "per_replica": [[1], [1, 2]]}]}
    result = tpusim.run(scenario)
    assert "&lt;img" in result.html
    assert "<img" not in result.html + result._repr_html_()


def test_pad_agrees_with_numpy():
    random = np.random.default_rng(0)
    for _ in range(100):
        arrays = [
            random.random((*random.integers(0, 6, 2), 3)) for _ in range(random.integers(1, 5))
        ]
        data, sizes = tpusim.pad(arrays, {"multiple_of": 4}, pad_value=-1, others={1: 7})
        rows = max(2, -(-max(map(len, arrays)) // 4) * 4)
        widths = [[(0, rows - a.shape[0]), (0, 7 - a.shape[1]), (0, 0)] for a in arrays]
        want = [np.pad(a, w, constant_values=-1) for a, w in zip(arrays, widths, strict=True)]
        np.testing.assert_array_equal(data, want)
        np.testing.assert_array_equal(sizes, [a.shape for a in arrays])


def test_pad_takes_lists_and_never_cuts():
    data, _ = tpusim.pad([[7, 8, 9], [], [4]], "power_of_two")
    assert (data.tolist(), data.dtype.kind) == ([[7, 8, 9, 0], [0] * 4, [4, 0, 0, 0]], "i")
    with pytest.raises(tpusim.Error, match="real size 3 is above the bound of 2"):
        tpusim.pad([[7, 8, 9]], 2)
    with pytest.raises(tpusim.Error, match="cannot hold"):
        tpusim.pad([[7]], pad_value=0.5)
    assert tpusim.pad([[], np.ones((2, 3))]).sizes.tolist() == [[0, 3], [2, 3]]
    with pytest.raises(tpusim.Error, match="above the limit"):
        tpusim.pad([[1]] * 10_000, 2**31 - 1)
    with pytest.raises(tpusim.Error, match="rank"):
        tpusim.pad([[7], [[7]]])


def test_buckets():
    best = tpusim.buckets([3, 4, 4, 15, 16], count=2, multiple_of=4)
    assert best.pad_to == {"buckets": [4, 16]}
    assert best.waste == pytest.approx(1 - 42 / 44)
    for lengths in ([1.5], [float("nan")], ["1"], [2**70], [[1]]):
        with pytest.raises(tpusim.Error, match="whole numbers"):
            tpusim.buckets(lengths)
