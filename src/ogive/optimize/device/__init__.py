"""Fits on a GPU. They share the Newton loop, L-BFGS, the local models and the duality gap with the CPU."""

from ogive.optimize.device.descent import minimize_on_device
from ogive.optimize.device.selection import DeviceHessianSelector

__all__ = ["DeviceHessianSelector", "minimize_on_device"]
