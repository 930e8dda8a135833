"""Times `tpusim launch` beside JAX's CPU devices. Use a Python with tpusim, flax and optax.

python bench/launch.py [--maxtext PYTHON]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TPUSIM = shutil.which("tpusim", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
TRAINING = [sys.executable, Path(__file__).with_name("launch_training.py")]
EAGER_OP = """
import timeit, jax.numpy as jnp
x = jnp.ones(128)
print(min(timeit.repeat(lambda: jnp.sin(x).block_until_ready(), number=2000, repeat=5)) / 2000)
"""
MAXTEXT = """-m maxtext.trainers.pre_train.train {package}/configs/base.yml run_name=bench
base_output_directory={folder} model_name=llama2-70b dataset_type=synthetic steps=2
per_device_batch_size=1 max_target_length=2048 enable_checkpointing=false"""


def run(command, **variables):
    """Gives the seconds, the peak memory in MiB, and what the command printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=os.environ | variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()[-2000:]}")
        return seconds, usage.ru_maxrss / 1024, out.read()


def on_slice(devices, command, *flags):
    return run([TPUSIM, "launch", "--tpu", f"v5e-{devices}", *flags, "--", *command])


def on_cpu(devices, command):
    return run(command, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=str(devices))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--maxtext", metavar="PYTHON", help="one that has MaxText and tpusim")
    parser.add_argument("--devices", type=int, nargs="*", default=[8, 256])
    parser.add_argument("--steps", default="10")
    options = parser.parse_args()
    training = [*TRAINING, options.steps]

    ours, theirs = (float(f(1, [sys.executable, "-c", EAGER_OP])[2]) for f in (on_slice, on_cpu))
    print(f"cached eager op: {ours * 1e6:.1f} us; on the CPU {theirs * 1e6:.1f} us", flush=True)
    for devices in options.devices:
        ours, theirs = on_slice(devices, training), on_cpu(devices, training)
        text = "{:.1f} s, {:.0f} MiB, loss {:.6}".format
        print(f"training on {devices}: {text(*ours)}; on the CPU {text(*theirs)}", end="; ")
        print(f"{theirs[0] / ours[0]:.1f}x", flush=True)
    if python := options.maxtext:
        find = "from importlib.util import find_spec; print(find_spec('maxtext').origin)"
        package = Path(run([python, "-c", find])[2].strip()).parent
        with tempfile.TemporaryDirectory() as folder:
            words = [word.format(package=package, folder=folder) for word in MAXTEXT.split()]
            seconds, memory, _ = on_slice(256, [python, *words], "--dry-run")
        print(f"MaxText, two dry steps of Llama 2 70B on 256: {seconds:.1f} s, {memory:.0f} MiB")


if __name__ == "__main__":
    main()
