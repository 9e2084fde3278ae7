"""PyTorch's tensor functions. They settle types, dimensions and options, and then call the primitives."""

from .methods import install

install()
