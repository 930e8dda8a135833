"""Scores `estimate` on published timings that no constant was fitted to.

Convolutions: training steps of ResNet-RS in bf16 on TPU v3, from tensorflow/tpu at 7b99e32,
models/official/resnet/resnet_rs/README.md. Its batch of 128 is taken to be one core's. The larger
models are left out, since they may have run at a smaller batch.

The vector unit: JAX's flash attention with a bias on TPU v4, timed from the host, from
apple/axlearn at 0728da1, axlearn/common/flash_attention/tpu_attention_benchmark.py ("65.2b").
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.pallas.ops.tpu import flash_attention as flash

import tpusim

BLOCKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
MEASURED = {(50, 160): 0.070, (101, 160): 0.120, (101, 192): 0.170, (152, 192): 0.240}
BATCH, CLASSES = 128, 1000


def network(x: Any, blocks: Sequence[int], weight: Callable[..., Any]) -> Any:
    """`weight` gives the next array of a shape."""

    def convolve(x: Any, features: int, size: int = 1, stride: int = 1) -> Any:
        kernel = weight(size, size, x.shape[-1], features).astype(x.dtype)
        order = "NHWC", "HWIO", "NHWC"
        y = lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=order)
        return normalize(y, weight(features), weight(features))

    def excite(x: Any) -> Any:
        wide = x.shape[-1]
        squeezed = jax.nn.relu(x.mean((1, 2)) @ weight(wide, wide // 4).astype(x.dtype))
        return x * jax.nn.sigmoid(squeezed @ weight(wide // 4, wide).astype(x.dtype))[:, None, None]

    for features, stride in (32, 2), (32, 1), (64, 1), (64, 2):
        x = jax.nn.relu(convolve(x, features, 3, stride))
    for stage, count in enumerate(blocks):
        for block in range(count):
            features, stride = 64 << stage, 2 if stage and not block else 1
            y = jax.nn.relu(convolve(x, features))
            y = jax.nn.relu(convolve(y, features, 3, stride))
            y = excite(convolve(y, 4 * features))
            if stride > 1:
                x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "SAME") / 4
            x = jax.nn.relu(y + (x if block else convolve(x, 4 * features)))
    return x.mean((1, 2)).astype(jnp.float32) @ weight(x.shape[-1], CLASSES)


def normalize(x: Any, scale: Any, offset: Any) -> Any:
    wide = x.astype(jnp.float32)
    mean = wide.mean((0, 1, 2))
    variance = jnp.square(wide).mean((0, 1, 2)) - jnp.square(mean)
    return ((wide - mean) * (lax.rsqrt(variance + 1e-5) * scale) + offset).astype(x.dtype)


def build(depth: int, side: int) -> tuple[Callable[..., Any], list[Any]]:
    """One core's step of SGD with momentum, and its arguments."""
    images = jax.ShapeDtypeStruct((BATCH, side, side, 3), jnp.bfloat16)
    shapes: list[Any] = []

    def record(*shape: int) -> Any:
        shapes.append(jax.ShapeDtypeStruct(shape, jnp.float32))
        return jnp.zeros(shape)

    jax.eval_shape(lambda x: network(x, BLOCKS[depth], record), images)

    def loss(weights: list[Any], images: Any, labels: Any) -> Any:
        left: Iterator[Any] = iter(weights)
        logits = network(images, BLOCKS[depth], lambda *_: next(left))
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, CLASSES)).mean()

    def step(weights: list[Any], momenta: list[Any], images: Any, labels: Any) -> Any:
        gradients = lax.pmean(jax.grad(loss)(weights, images, labels), "cores")
        momenta = jax.tree.map(lambda m, g: 0.9 * m + g, momenta, gradients)
        return jax.tree.map(lambda w, m: w - 0.1 * m, weights, momenta), momenta

    return step, [shapes, shapes, images, jax.ShapeDtypeStruct((BATCH,), jnp.int32)]


def attend(q: Any, k: Any, v: Any, bias: Any) -> Any:
    sizes = {field.name: 512 for field in dataclasses.fields(flash.BlockSizes)} | {"block_b": 1}
    by_head = (x.swapaxes(1, 2) for x in (q, k, v))
    options = {"causal": True, "sm_scale": 128**-0.5, "block_sizes": flash.BlockSizes(**sizes)}
    return flash.flash_attention(*by_head, bias, **options).swapaxes(1, 2)


def score(name: str, seconds: float, cost: tpusim.Estimate) -> None:
    print(
        f"{name:28} measured {1e3 * seconds:5.1f} ms, predicted {1e3 * cost.step_seconds:5.1f} ms,"
        f" {cost.step_seconds / seconds - 1:+.0%}"
    )


def main() -> None:
    for (depth, side), seconds in MEASURED.items():
        step, arguments = build(depth, side)
        cost = tpusim.estimate(step, *arguments, carry=2, axis_name="cores", tpu="v3-8")
        score(f"ResNet-RS-{depth} at {side}", seconds, cost)
    q = jax.ShapeDtypeStruct((2, 2048, 72, 128), jnp.bfloat16)
    bias = jax.ShapeDtypeStruct((2, 72, 2048, 2048), jnp.bfloat16)
    gradient = jax.grad(lambda *arrays: attend(*arrays).mean(), (0, 1, 2))
    for name, function, seconds in ("forward", attend, 0.0028), ("gradient", gradient, 0.0130):
        score(
            f"flash attention, {name}",
            seconds,
            tpusim.estimate(function, q, q, q, bias, tpu="v4-8"),
        )


if __name__ == "__main__":
    main()
