"""Layers, losses and the modules that hold them."""

# ruff: noqa: F401, F403

from . import functional, init, utils
from .activations import *
from .attention import *
from .containers import *
from .convolution import *
from .embedding import *
from .layers import *
from .losses import *
from .module import Module
from .normalization import *
from .parameter import Parameter
from .pooling import *
from .recurrent import *
from .transformer import *
