"""The expression graph as an ONNX model."""

from ogive.export.onnx.model import build_onnx_model

__all__ = ["build_onnx_model"]
