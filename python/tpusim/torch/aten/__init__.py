"""ATen's ops in terms of JAX, by family. PyTorch's own decompositions lead all others to these."""

from . import elementwise, indexing, layers, products, reductions, shapes, sources, windows
from .table import RULES, Call, cast

__all__ = [
    "RULES",
    "Call",
    "cast",
    "elementwise",
    "indexing",
    "layers",
    "products",
    "reductions",
    "shapes",
    "sources",
    "windows",
]
