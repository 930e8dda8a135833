"""The PyTorch front end: a module becomes a JAX function, and from there on takes JAX's road."""

from ._training import TrainStep

__all__ = ["TrainStep"]
