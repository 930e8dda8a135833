"""`tpusim launch` from outside: exit statuses, messages and files."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not any(Path(importlib.util.find_spec("tpusim").origin).parent.glob("launch/_pjrt.*")),
    reason="tpusim was built without its plug-in",
)

TPUSIM = shutil.which("tpusim", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
IMPORTS = "import jax, jax.numpy as jnp, numpy as np\n"


@pytest.fixture
def command(tmp_path):
    def make(code, *flags):
        script = tmp_path / "train.py"
        script.write_text(IMPORTS + textwrap.dedent(code).lstrip())
        summary = tmp_path / "summary.json"
        return [TPUSIM, "launch", "--summary", summary, *flags, "--", sys.executable, script]

    return make


@pytest.fixture
def launch(command, tmp_path):
    def run(code, *flags):
        done = subprocess.run(command(code, *flags), capture_output=True, text=True)
        done.summary = json.loads((tmp_path / "summary.json").read_text())
        done.functions = {function["name"]: function for function in done.summary["functions"]}
        return done

    return run


def test_what_a_script_finds():
    tests = [Path(__file__).with_name("on_slice.py"), "-q", "-p", "no:cacheprovider"]
    done = subprocess.run([TPUSIM, "launch", "--", sys.executable, "-m", "pytest", *tests])
    assert done.returncode == 0


def test_nothing_changes_outside_launch():
    code = "import tpusim, jax; print(jax.default_backend(), jax.distributed.initialize.__module__)"
    environment = {k: v for k, v in os.environ.items() if k != "JAX_PLATFORMS"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == ["cpu", "jax._src.distributed"]


def test_tpusims_own_functions_work_under_launch():
    code = (
        "import tpusim; tpusim.run(lambda x: x + 1, 1.0); import jax; print(jax.default_backend())"
    )
    printed = subprocess.check_output([TPUSIM, "launch", "--", sys.executable, "-c", code])
    assert printed == b"tpu\n"


def test_recompilations_report_and_trace(launch, tmp_path):
    done = launch(
        """
        @jax.jit
        def step(batch, scale):
            return (batch["tokens"] * batch["mask"]).sum() * scale

        for length in 30, 32, 30, 100:
            step({"tokens": np.ones((4, length), "f"), "mask": np.ones((4, length), bool)}, 1.0)
        step({"tokens": np.ones((4, 30), "f"), "mask": np.ones((4, 30), bool)}, np.float32(1))

        @jax.pmap
        def mapped(rows):
            return rows + 1

        mapped(np.ones((8, 2), "f")), mapped(np.ones((8, 3), "f"))
        import os
        os._exit(7)
        """,
        *("--report", tmp_path / "page.html", "--trace", tmp_path / "trace.json"),
    )
    assert done.returncode == 7
    step = done.functions["step"]
    assert (step["calls"], step["compilations"]) == (5, 4)
    assert step["recompilations"][2]["changes"] == [
        {"argument": "scale", "from": "weak float32[]", "to": "float32[]"}
    ]
    [offer] = step["buckets"]
    assert offer["dimensions"] == ["batch['mask'].shape[1]", "batch['tokens'].shape[1]"]
    assert offer["buckets"] == [32, 100]
    assert "batch['tokens'] went from float32[4,30] to float32[4,32]" in done.stderr
    assert "rows went from float32[8,2] to float32[8,3]" in done.stderr
    assert done.functions["mapped"]["calls"] == 2
    assert "step was compiled again" in (tmp_path / "page.html").read_text()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    calls = [event["name"] for event in events if event.get("cat") == "step"]
    assert [name for name in calls if name in ("step", "mapped")] == ["step"] * 5 + ["mapped"] * 2


def test_a_dry_run_computes_what_is_small(launch):
    done = launch(
        """
        @jax.jit
        def step(weights, count):
            return weights @ weights, count + 1, weights.sum()

        weights, count = jnp.ones((30_000, 30_000)), 0
        while count < 3:
            weights, count, loss = step(weights, count)
        print(count, jnp.zeros(int(jnp.array([2, 3]).prod())).shape)
        print(loss)
        """,
        "--dry-run",
    )
    assert done.stdout.split("\n")[:2] == ["3 (6,)", "0.0"]
    assert done.functions["step"]["calls"] == 3
    assert done.summary["peak_bytes"] > 2 * 4 * 30_000**2
    [read] = done.summary["uncomputed_reads"]
    assert read["source"].endswith("train.py:10")


def test_live_arrays_count_against_hbm(launch):
    done = launch(
        """
        kept = [jnp.ones((1024, 2**20)) for _ in range(3)]
        try:
            jax.device_put(np.broadcast_to(np.float32(0), (1024, 2**20)))
        except jax.errors.JaxRuntimeError as error:
            print(error)
        kept[0] + 1
        """,
        "--dry-run",
    )
    assert done.returncode == 1
    for message in done.stdout, done.stderr:
        assert "RESOURCE_EXHAUSTED" in message
        [line] = [line for line in message.splitlines() if "3 x f32[1024,1048576]" in line]
        assert "12.00 GiB" in line and "train.py:2" in line


def test_a_deadlock_says_who_waits_where(launch):
    done = launch(
        """
        def local(x):
            return jax.lax.cond(x > 0, lambda: jax.lax.psum(x, "i"), lambda: x)

        jax.pmap(local, "i")(jnp.arange(8.0))
        """
    )
    assert done.returncode == 1
    assert "deadlock: replicas 1-7 wait at" in done.stderr
    assert "train.py:3" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_script_and_leaves_the_summary(command, number):
    code = """
        endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0] < 2, jnp.sin, x))
        x = jnp.zeros(4096)
        print(endless(x + 2)[0], flush=True)
        endless(x).block_until_ready()
        """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(code), **pipes) as process:
        assert process.stdout.readline() == "2.0\n"
        process.send_signal(number)
        assert "<lambda>" in process.communicate()[1].partition("tpusim: ")[2]
    assert process.returncode == 128 + number


def test_the_users_own_sitecustomize_still_runs(launch, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("ANSWER = 42")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    done = launch("import sitecustomize; print(sitecustomize.ANSWER, jax.default_backend())")
    assert done.stdout == "42 tpu\n"


def test_a_python_without_the_plugin_is_told_what_to_do(launch, tmp_path):
    (tmp_path / "tpusim.py").touch()
    done = launch("print('on the CPU')")
    assert (done.returncode, done.stdout) == (2, "")
    assert "-m pip install" in done.stderr
