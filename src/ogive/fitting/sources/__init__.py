"""The training table before encoding: in memory, streamed from disk, or on Dask."""

from ogive.fitting.sources.opening import open_source
from ogive.fitting.sources.source import Source, TrainingRows

__all__ = ["Source", "TrainingRows", "open_source"]
