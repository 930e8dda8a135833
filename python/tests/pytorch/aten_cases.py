"""Small programs that between them reach every rule of the table. Their parameters name inputs."""

# ruff: noqa: E501 (one line for each case)
import math

import torch
import torch.nn.functional as F
import transformers.integrations.moe  # noqa: F401 (it defines the ops of `torch.ops.transformers`)

aten = torch.ops.aten


def _inputs():
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    return {
        "x": normal(3, 4),
        "y": normal(3, 4),
        "p": torch.rand(3, 4, generator=generator) * 0.9 + 0.05,
        "v": normal(4),
        "s": torch.tensor(1.5),
        "h": normal(3, 4).bfloat16(),
        "d": normal(3, 4).double(),
        "odd": torch.tensor([math.nan, math.inf, -math.inf, -0.0, 0.5, 1.5, -2.5]),
        "i": torch.tensor([[3, -7, 0, 5], [-2, 9, 9, 1], [2**40, -1, 6, -8]]),
        "j": torch.tensor([[2, 1, 3, 1], [1, 3, 2, 2], [3, 2, 1, 1]]),
        "ids": torch.tensor([2, 0, 2, 1]),
        "at": torch.tensor([[2, 0, 1], [1, 1, 0]]),
        "m": normal(3, 4) > 0,
        "n": normal(3, 4) > 0,
        "line": normal(2, 4, 9),
        "image": normal(2, 4, 7, 6),
        "cube": normal(1, 2, 5, 4, 6),
        "k1": normal(6, 2, 3),
        "k2": normal(4, 2, 3, 2),
        "experts": normal(3, 8, 8),
        "rows": normal(16, 8),
        "ends": torch.tensor([5, 5, 16], dtype=torch.int32),
    }


INPUTS = _inputs()


def gradients(function, *inputs):
    """Of a sum whose terms all have different weights."""
    with torch.enable_grad():
        inputs = [x.detach().requires_grad_() for x in inputs]
        result = function(*inputs)
        weights = torch.arange(result.numel()).reshape(result.shape).sin()
        return result.detach(), torch.autograd.grad((result * weights).sum(), inputs)


def each(names, *arguments):
    return [getattr(torch, name)(*arguments) for name in names.split()]


def written(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def through_views(x, y):
    z = x.clone()
    z[1].mul_(2)
    z.t()[::2] += y.t()[1::2]
    z.view(-1)[-1] = 7
    z.diagonal(1).zero_()
    z.as_strided((2, 2), (4, 2), 1).add_(1)
    z.split(2, 1)[1].neg_()
    return z, z[:, 1]


ELEMENTWISE = {
    "trigonometry": lambda p: each("acos asin atan atanh cos cosh sin sinh tan tanh", p),
    "hyperbolic": lambda p, j: each("acosh asinh", p + 1) + each("sin sqrt sigmoid", j),
    "powers": lambda p: each("exp exp2 expm1 log log10 log1p log2 reciprocal rsqrt sqrt", p),
    "special": lambda p: each("digamma erf erfc erfinv lgamma logit", p),
    "rounding": lambda odd, i: each("ceil floor round trunc sign abs neg relu", odd) + each("ceil round sign", i),
    "decimals": lambda x: (x.round(decimals=1), (x * 100).round(decimals=-1)),
    "tests": lambda odd, i: each("isinf isnan isfinite signbit", odd) + each("isinf isnan", i),
    "binary": lambda x, v: each("atan2 copysign div fmod hypot maximum minimum mul remainder floor_divide", x, v),
    "nan_extremes": lambda odd, s: each("fmax fmin maximum minimum", odd, s),
    "alpha": lambda x, y: (torch.add(x, y, alpha=2), torch.sub(x, y, alpha=0.5), 1 - x),
    "scalars": lambda x: [getattr(aten, n).Scalar(x, 0.7) for n in ("add", "sub", "mul", "div", "fmod", "remainder", "copysign")],
    "integers": lambda i, j: each("add mul fmod remainder floor_divide div", i, j),
    "division": lambda i, j, x: [(torch.div(a, j, rounding_mode=mode), aten.div.Scalar_mode(a, -2, rounding_mode=mode)) for a in (i, x) for mode in ("floor", "trunc", None)],
    "pow": lambda p, x, j: (p**x, x**2, x**-1, p**0.5, 2**x, j**3, j**j, x**5, j**0.5),
    "bits": lambda i, j: each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", i, j),
    "bits_of_scalars": lambda i: each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", i, 3),
    "shifts": lambda i, j: (i << 2, i >> 1, i << j, i >> j, ~i),
    "logic": lambda m, n, i: (*each("logical_and logical_or logical_xor", m, i), m & n, ~m, m + n, m * n, i.logical_not()),
    "comparisons": lambda i, j, x: [each("eq ne lt le gt ge", i, other) for other in (j, x, 0.5, 9)],
    "promotion": lambda h, s, i, d, m: (h * s, h + i, h * 0.1, i * s, d + s, m * 2, m + 0.5, h > s, h.float() + d),
    "clamp": lambda x, y, i: (x.clamp(-0.5, 0.5), x.clamp(min=y), x.clamp(max=0), i.clamp(0.5), F.hardtanh(x)),
    "where": lambda m, x, i, s: (torch.where(m, x, i), torch.where(m[0], 1.0, x), x.masked_fill(m, -math.inf), i.masked_fill(m[0], s)),
    "activations": lambda x: [gradients(f, x) for f in (F.gelu, F.silu, F.elu, F.leaky_relu, F.softplus, F.relu, F.mish, F.glu)],
    "tanh_gelu": lambda x: gradients(lambda x: F.gelu(x, approximate="tanh"), x),
    "casts": lambda x, i, h: (x.long(), i.bool(), i.int(), x.half(), h.float(), x.view(torch.int32), x.to(torch.float8_e4m3fn).float()),
    "complex": lambda x, p: (z := torch.complex(x, p), z.abs(), z.angle(), z.conj() * z, torch.polar(p, x), z.real, z.imag),
    "complex_views": lambda x: torch.view_as_real(torch.view_as_complex(x.view(3, 2, 2)) * 1j),
    "item": lambda x, j: (x * j.sum().item(), x / max(1, 2) / (j[0, 0].item() + 1), x.select(0, j[0, 0].item())),
}  # fmt: skip

SHAPES = {
    "views": lambda x: (x.view(2, 6), x[None].squeeze(), x[None].squeeze(0), x[None, :, None].squeeze((0, 2)), aten.alias(x), x.t().reshape(-1)),
    "orders": lambda line, s: (line.permute(2, 0, -2), line.transpose(0, -1), line.flip(0, 2), line.roll((1, -2), (1, 2)), line.roll(3), s.t()),
    "repeats": lambda x, v: (v.expand(2, -1), x.repeat(2, 1, 3), x.repeat_interleave(2, 1)),
    "joins": lambda x, i: (torch.cat([x, i, x[:0]]), torch.cat([torch.tensor([]), x], -1), torch.stack([x, x], 1)),
    "parts": lambda line: (line.split([2, 7], -1), line.chunk(2, 1), line.unbind(), line[-1, 1:-1, ::4], line[:, 3:1], line[..., -99:99]),
    "diagonals": lambda line, x: (line.diagonal(1, 2, 1), x.tril(), x.triu(1), torch.diag_embed(x)),
    "frames": lambda line: gradients(lambda x: x.unfold(-1, 4, 2), line),
    "strides": lambda line: (line.as_strided((3, 4), (2, 9), 5), line.transpose(0, 2).as_strided((3, 2), (1, 7)), line[1].as_strided((2,), (3,))),
    "writes_through_views": through_views,
    "raw_copies": lambda x: (aten.lift_fresh_copy(x), aten.resize(x, [2, 3]), torch.ops.prims.convert_element_type(x, torch.float64)),
    "copies": lambda x, v, s: (x.clone().copy_(v), x.clone().fill_(2), x.clone().fill_(s), x.clone().resize_(2, 3)),
    "constant_pad": lambda x: (F.pad(x, (1, 2, -1, 1), value=3), F.pad(x > 0, (1, 0))),
    "edge_pads": lambda line, image, cube: [gradients(lambda x, mode=mode: F.pad(x, (2, 1, 1, 2, 0, 1)[: 2 * x.ndim - 4], mode), x) for x in (line, image, cube) for mode in ("reflect", "replicate")],
    "cropping_pad": lambda line: (F.pad(line, (3, -2), "reflect"), F.pad(line, (1, 2), "circular")),
    "patches": lambda image: F.fold(F.unfold(image, 3, padding=1, stride=2), (7, 6), 3, padding=1, stride=2),
}  # fmt: skip

SOURCES = {
    "constants": lambda x: (torch.full((2,), 3), torch.full_like(x, 2.5), torch.scalar_tensor(2), torch.eye(3), x.new_ones(2), torch.tensor([1.0, 2.0]) + 1),
    "ranges": lambda x: (torch.arange(5), torch.arange(9, 0, -2), torch.arange(0.5, 2, 0.25), torch.linspace(0, 1, 5), torch.ops.prims.iota(3, start=2, step=4, dtype=torch.int64, device="cpu", requires_grad=False)),
    "empty": lambda x: [e.isnan() & False for e in (torch.empty(2), torch.empty_like(x), torch.empty_strided((2, 3), (1, 2)), torch.empty_permuted((2, 3), (1, 0)), x.new_empty(2), x.new_empty_strided((2,), (1,)))],
}  # fmt: skip

REDUCTIONS = {
    "whole": lambda x, m: each("sum mean prod max min any all var std argmax argmin", x) + each("sum any all max", m),
    "by_axis": lambda line: [each("sum mean prod amax amin max min argmax argmin any var logsumexp", line, dim) for dim in (1, -1)],
    "several_axes": lambda line: (line.sum((0, 2), keepdim=True), (line > 1).any((0, 2)), aten.any.dims(line > 1, []), torch.var_mean(line, (1, 2), correction=0), aten.var.dim(line, [1])),
    "types": lambda h, m, x: (h.sum(1), h.mean(), m.sum(0), x.sum(dtype=torch.int64), m.cumsum(1), h.cumsum(0, dtype=torch.float32)),
    "of_a_scalar": lambda s: each("sum amax argmax cumsum max sort softmax", s, 0),
    "norms": lambda x: [x.norm(order, 1) for order in (0, 1, 2, 3, math.inf)] + [F.normalize(x)],
    "scans": lambda x, j: each("cumsum cumprod logcumsumexp", x, 1) + each("cummax cummin", j, 1),
    "sorts": lambda x, j, odd: (x.sort(0), j.sort(stable=True, descending=True), odd.sort(descending=True), x.topk(2), x.topk(2, 0, largest=False), j[:, :3].topk(2, largest=False)),
    "ranks": lambda x, odd: (x.kthvalue(2), x.kthvalue(3, 0, True), x.median(1), x.median(), odd.median()),
    "histograms": lambda x, j: (x.histc(4), j.float().histc(3, 1, 2)),
    "fft": lambda x: [(torch.fft.fftn(x, norm=norm), torch.fft.irfft(torch.fft.rfft(x, norm=norm)), torch.fft.ifft(x * 1j, norm=norm)) for norm in ("backward", "ortho", "forward")],
}  # fmt: skip

INDEXING = {
    "embedding": lambda x, at: gradients(lambda x: F.embedding(at, x, padding_idx=1), x),
    "index_select": lambda x, ids: gradients(lambda x: x.index_select(1, ids), x),
    "index": lambda line, at, ids: (line[:, ids], line[at % 2, :, at], line[:, -at, at], aten._unsafe_index(line, [None, ids])),
    "index_put": lambda x, ids, v: (written(x, (ids[1:], ids[1:]), v[1:]), x.index_put((ids,), v, accumulate=True), aten._unsafe_index_put(x, [None, ids[1:]], v[1:]), x.index_add(0, ids[:3], x)),
    "masked_writes": lambda x, m, v, s, line: (written(x, m, 0), written(x, m[:, 0], v), written(x, (slice(None), m[0]), s), x.index_put((m,), s, accumulate=True), written(line, line[..., 0] > 0, line[:1, 0]), written(x, x == x, line.flatten()[:12])),
    "masked_scatter": lambda x, m, y: (x.masked_scatter(m, y), x.masked_scatter(m[0], y)),
    "gather": lambda x, at: (gradients(lambda x: x.gather(1, at), x), x.gather(0, at), F.one_hot(at, 4)),
    "scatter": lambda x, y, at: (x.scatter(1, at[:1], y), x.scatter(0, at, 2), x.scatter_add(1, at, y), x.scatter(1, at, 2, reduce="multiply"), aten.scatter.reduce(x, 1, at, y, reduce="add")),
    "scatter_reduce": lambda x, y, at: [x.scatter_reduce(1, at, y, how, include_self=own) for how in ("sum", "prod", "mean", "amax", "amin") for own in (True, False)],
    "index_reduce": lambda x, y, ids: x.index_reduce(1, ids, y, "amax", include_self=False),
    "embedding_bag": lambda x, ids, v: [F.embedding_bag(ids, x, torch.tensor([0, 1, 1]), mode=mode, padding_idx=0) for mode in ("sum", "mean", "max")] + [aten._embedding_bag(x, ids, ids[1:2], per_sample_weights=v)[0]],
    "search": lambda x, y, j: (torch.searchsorted(x.sort()[0], y), torch.bucketize(j, torch.arange(3), right=True), torch.bucketize(j, torch.arange(3)), torch.isin(j, j[0, :2])),
    "repeat_interleave": lambda v, ids: v.repeat_interleave(ids, output_size=5),
    "losses": lambda x, ids: gradients(lambda x: F.cross_entropy(x.t(), ids, ignore_index=0, label_smoothing=0.1), x),
}  # fmt: skip

PRODUCTS = {
    "matmul": lambda x, y, v, line: (x @ y.t(), x @ v, v @ v, line @ line.mT, torch.einsum("ab,cbd->cad", x, line)),
    "addmm": lambda x, y, v, line: (torch.addmm(v, x.t(), y, beta=2, alpha=3), torch.addmm(v * math.nan, x.t(), y, beta=0), torch.baddbmm(v, line, line.mT)),
    "bilinear": lambda x, y, line: gradients(F.bilinear, x, y, line[..., :4]),
    "conv1d": lambda line, k1: gradients(lambda x, k, b: F.conv1d(x, k, b, 2, 3, 2, 2), line, k1, k1[:, 0, 0]),
    "conv2d": lambda image, k2: (gradients(lambda x, k: F.conv2d(x, k, None, (2, 1), (1, 0), 1, 2), image, k2), F.conv2d(image, k2, padding="same", groups=2)),
    "transposed_conv": lambda image, k2: gradients(lambda x, k: F.conv_transpose2d(x, k, None, 2, (1, 0), 1, 2, (1, 2)), image, k2),
    "conv3d": lambda cube: F.conv3d(cube, cube[..., :2, :2, :2]),
    "distances": lambda x, y: (torch.cdist(x, y), torch.cdist(x, y, 1), F.pdist(x, 3)),
    "triangular": lambda x, y: torch.linalg.solve_triangular(x[:, :3], y, upper=False, unitriangular=True),
    "experts": lambda rows, experts, ends: gradients(lambda x, w: torch.ops.transformers.grouped_mm_fallback(x, w, ends), rows, experts),
    "bf16_experts": lambda rows, experts, ends: gradients(lambda x, w: torch._grouped_mm(x, w, ends), rows.bfloat16(), experts.bfloat16()),
}  # fmt: skip

LAYERS = {
    "softmax": lambda x, h: (gradients(lambda x: x.softmax(0), x), gradients(lambda x: x.log_softmax(1), x), h.softmax(1, torch.float32)),
    "attention": lambda line: gradients(lambda x: F.scaled_dot_product_attention(x, x, x, torch.ones(4, 4).tril(-1) > 0), line),
    "layer_norm": lambda x, v: (gradients(lambda x, w, b: F.layer_norm(x, (4,), w, b), x, v, v), F.layer_norm(x, (3, 4)), F.rms_norm(x, (4,), v)),
    "group_norm": lambda line, v: gradients(lambda x, w, b: F.group_norm(x, 2, w, b), line, v, v),
    "batch_norm": lambda line, v: [gradients(lambda x, w, train=train: F.batch_norm(x, v.clone(), v.abs(), w, None, train), line, v) for train in (True, False)] + [F.instance_norm(line)],
    "upsample": lambda image: [gradients(lambda x, mode=mode: F.interpolate(x, (9, 4), mode=mode), image) for mode in ("nearest", "bilinear")],
    "grid_sample": lambda image: F.grid_sample(image, image[..., :2], align_corners=False),
}  # fmt: skip

WINDOWS = {
    "max_pool1d": lambda line: F.max_pool1d(line, 3, 2, 1),
    "max_pool2d": lambda image: (F.max_pool2d(image.round(), 2, return_indices=True), gradients(lambda x: F.max_pool2d(x, 3, 2, 1, (2, 1), ceil_mode=True), image)),
    "max_pool3d": lambda cube: gradients(lambda x: F.max_pool3d(x, 2, 1), cube),
    "avg_pool1d": lambda line: (F.avg_pool1d(line, 2, ceil_mode=True), F.adaptive_avg_pool1d(line, 4)),
    "avg_pool2d": lambda image: [gradients(lambda x, own=own: F.avg_pool2d(x, 3, 2, 1, True, own), image) for own in (True, False)],
    "avg_pool3d": lambda cube: gradients(lambda x: F.avg_pool3d(x, 2, divisor_override=3), cube),
    "adaptive_max": lambda line, image, cube: (F.adaptive_max_pool1d(line, 1), gradients(lambda x: F.adaptive_max_pool2d(x, 3), image), gradients(lambda x: F.adaptive_max_pool3d(x, 2), cube)),
    "adaptive": lambda image, cube: (gradients(lambda x: F.adaptive_avg_pool2d(x, 3), image), gradients(lambda x: F.adaptive_avg_pool3d(x, 2), cube)),
}  # fmt: skip

CONTROL = {
    "cond": lambda x, y: [torch.cond(x.sum() > limit, lambda a: a.sin() + y, lambda a: a.cos(), (x,)) for limit in (-99, 99)],
    "while_loop": lambda x, j: torch.while_loop(lambda n, a: n < j.sum(), lambda n, a: (n + 5, a.cos()), (j[0, 0] + 1, x)),
}  # fmt: skip

CASES = (
    ELEMENTWISE | SHAPES | SOURCES | REDUCTIONS | INDEXING | PRODUCTS | LAYERS | WINDOWS | CONTROL
)

# These agree with PyTorch in distribution only. `big` is 20,000 times 0.3.
DRAWS = {
    "uniform": lambda big: (torch.rand(big.shape), torch.rand_like(big), big.clone().uniform_(2, 5)),
    "normal": lambda big: (torch.randn(big.shape), torch.randn_like(big), big.clone().normal_(2, 3)),
    "exponential": lambda big: (big.clone().exponential_(2),),
    "integers": lambda big: (torch.randint(5, big.shape), torch.randint(2, 5, big.shape), torch.randint_like(big, 5), torch.randint_like(big, 2, 5)),
    "permutation": lambda big: (torch.randperm(len(big)).diff() / len(big),),
    "bernoulli": lambda big: (big.bernoulli(), big.clone().bernoulli_(0.8), big.clone().bernoulli_(big)),
    "dropout": lambda big: (F.dropout(big, 0.25), *torch.native_dropout(big, 0.25, True), torch.native_dropout(big, 0.25, False)[0]),
}  # fmt: skip
