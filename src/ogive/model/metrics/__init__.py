"""Classification metrics, accumulated in bounded memory, and the choice of a decision threshold."""

from ogive.model.metrics.accumulator import MetricAccumulator
from ogive.model.metrics.calibration import ChiSquaredTest
from ogive.model.metrics.evaluation import METRIC_LABELS, ClassScores, Curves, Evaluation, ScoredOn
from ogive.model.metrics.folds import FoldScores, format_folds
from ogive.model.metrics.optimism import Scores, correct_optimism
from ogive.model.metrics.threshold import ThresholdCriterion, validate_two_classes
from ogive.model.metrics.validation import SampleDesign

__all__ = [
    "METRIC_LABELS",
    "ChiSquaredTest",
    "ClassScores",
    "Curves",
    "Evaluation",
    "FoldScores",
    "MetricAccumulator",
    "SampleDesign",
    "ScoredOn",
    "Scores",
    "ThresholdCriterion",
    "correct_optimism",
    "format_folds",
    "validate_two_classes",
]
