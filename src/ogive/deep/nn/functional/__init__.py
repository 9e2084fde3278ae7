"""Layers and losses as plain functions, usually imported as `F`."""

# ruff: noqa: F403

from .activations import *
from .convolution import *
from .embedding import *
from .layers import *
from .losses import *
