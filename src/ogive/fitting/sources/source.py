"""The training table, behind one interface for memory, disk and Dask."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from ogive.data import Partition
from ogive.fitting.options import Options
from ogive.fitting.problem import Problem, build_partition
from ogive.fitting.survey import find_survey_design
from ogive.io import Batch, SourceFormat
from ogive.preprocessing import Encoder, fit_encoder
from ogive.progress import report_progress


class TrainingRows(Protocol):
    """The part of a table that one refit uses: a fold's training rows, or a bootstrap resample."""

    @property
    def table_encoder(self) -> Encoder: ...

    def select_training_batch(self, batch: Batch) -> Batch: ...

    def encode_training_rows(self, batch: Batch, encoder: Encoder) -> Partition: ...


class SourceMetadata(Protocol):
    """What the reader has detected so far."""

    @property
    def source_format(self) -> SourceFormat: ...

    @property
    def notes(self) -> list[str]: ...


@dataclass
class Source:
    """The rows of a table before encoding."""

    batches: Any
    """A `Batch`, or a `PartitionedDataset` of them."""
    metadata: SourceMetadata
    resources: ExitStack = field(default_factory=ExitStack)

    def map_batches(self, function: Callable[..., Any], *args: Any) -> Any:
        """The result of `function(batch, *args)` for each batch: lazy, unless the table is in memory."""
        if isinstance(self.batches, Batch):
            return function(self.batches, *args)
        return self.batches.map_partitions(function, *args)

    @contextmanager
    def encode(self, options: Options, fold: TrainingRows | None = None) -> Iterator[Problem]:
        """Fit an encoder to the table, or to a fold's training rows, and hold the encoded rows."""
        report_progress("Learning the columns")
        training_batches = self.map_batches(fold.select_training_batch) if fold else self.batches
        encoding = fit_encoder(training_batches, options.spec, self.metadata.source_format)
        del training_batches  # This frame outlives `release`.
        # A streamed file shows part of its format, such as the decimal mark, only once it has been read.
        source_format = replace(self.metadata.source_format, target=encoding.encoder.source_format.target)
        encoding = encoding._replace(encoder=replace(encoding.encoder, source_format=source_format))
        report_progress("Encoding the columns")
        data = self.map_batches(fold.encode_training_rows if fold else _encode_batch, encoding.encoder)
        with nullcontext(data) if isinstance(data, Partition) else data.persist() as data:
            design = find_survey_design(self.batches, encoding.encoder.outcome)
            rows = data if design is None else data.map_partitions(design.tag_units)
            yield Problem(encoding, rows, options, is_fold=fold is not None)

    def release(self) -> None:
        """Free the unencoded rows, which take as much memory or disk as the encoded ones."""
        self.batches = None
        self.resources.close()


def _encode_batch(batch: Batch, encoder: Encoder) -> Partition:
    return build_partition(encoder.encode_examples(batch), encoder, batch.row_offset)
