"""What a model stores about its training table: histograms for drift, and class counts for a scorecard."""

from dataclasses import dataclass, field

from ogive.preprocessing import CategoricalVariable, Encoder, NumericVariable


@dataclass(frozen=True)
class Histogram:
    """The fraction of the training weight in each bin. The last bin holds the missing values.

    Numbers have right-closed intervals around `breaks`. A category has a bin for each of `levels`, then one
    for its other levels and one for labels that training lacked.
    """

    fractions: list[float]
    breaks: list[float] | None = None
    levels: list[str] | None = None

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        bin_count = len(self.levels or ()) + 3 if self.breaks is None else len(self.breaks) + 2
        if (self.breaks is None) == (self.levels is None) or len(self.fractions) != bin_count:
            raise ValueError("a histogram does not match its bins")


@dataclass(frozen=True)
class TrainingDistributions:
    """The distributions of the columns and of the predicted probabilities in training."""

    row_count: int
    """The number of rows in the histograms, which is a sample of a large table."""
    columns: dict[str, Histogram]
    scores: list[Histogram]
    """Of the probability of the positive class, or of each class among three or more."""
    class_counts: dict[str, list[list[float]]] = field(default_factory=dict)
    """For a binned model, the non-events and events in each bin of each column, over every training row."""

    def validate(self, encoder: Encoder, class_count: int) -> None:
        """Raise ValueError if loaded distributions are inconsistent with `encoder` or `class_count`."""
        is_valid = self.row_count > 0 and len(self.scores) == (1 if class_count == 2 else class_count)
        is_valid &= all(histogram.breaks is not None for histogram in self.scores)
        is_valid &= all(len(row) == 2 for counts in self.class_counts.values() for row in counts)
        for column, histogram in self.columns.items():
            expected_type = CategoricalVariable if histogram.breaks is None else NumericVariable
            is_valid &= isinstance(encoder.variables.get(column), expected_type)
        if not is_valid:
            raise ValueError("the training distributions do not match the model")
