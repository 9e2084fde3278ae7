"""The model file: its schemas, the migration between them, and reading and writing."""

from ogive.model.storage.file import read_model, write_model

__all__ = ["read_model", "write_model"]
