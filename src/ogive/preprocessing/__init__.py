"""Typed columns to a design matrix."""

from ogive.preprocessing.blocks import Block, EmptyCells, OneHotFactor
from ogive.preprocessing.columns.levels import BOOLEAN_SPELLINGS, is_missing_label
from ogive.preprocessing.columns.text import TextVariable
from ogive.preprocessing.columns.variables import (
    ArrayVariable,
    CategoricalVariable,
    LibsvmVariable,
    NumericVariable,
)
from ogive.preprocessing.design import Design, describe_unseen_values
from ogive.preprocessing.encoder import Encoder, Examples, Term
from ogive.preprocessing.encoder_fitting import EncoderFitResult, fit_encoder
from ogive.preprocessing.formula.basis_expansions import BasisExpansion
from ogive.preprocessing.formula.distribution import Distribution, assign_bins
from ogive.preprocessing.formula.expressions import COMPARISONS, Expression, evaluate_expression, get_columns
from ogive.preprocessing.formula.splines import compute_restricted_splines
from ogive.preprocessing.groups import (
    DIFFERENCE_STEPS,
    EffectRows,
    GroupVariable,
    LevelEffects,
    RowGroups,
    StratumRows,
    fit_group_variables,
)
from ogive.preprocessing.outcome import OutcomeSpec
from ogive.preprocessing.sampling import MAX_SAMPLE_ROWS, sample_rows
from ogive.preprocessing.shaping import compute_weight_of_evidence, count_classes_by_bin
from ogive.preprocessing.spec import Spec, open_table

__all__ = [
    "BOOLEAN_SPELLINGS",
    "COMPARISONS",
    "DIFFERENCE_STEPS",
    "MAX_SAMPLE_ROWS",
    "ArrayVariable",
    "BasisExpansion",
    "Block",
    "CategoricalVariable",
    "Design",
    "Distribution",
    "EffectRows",
    "EmptyCells",
    "Encoder",
    "EncoderFitResult",
    "Examples",
    "Expression",
    "GroupVariable",
    "LevelEffects",
    "LibsvmVariable",
    "NumericVariable",
    "OneHotFactor",
    "OutcomeSpec",
    "RowGroups",
    "Spec",
    "StratumRows",
    "Term",
    "TextVariable",
    "assign_bins",
    "compute_restricted_splines",
    "compute_weight_of_evidence",
    "count_classes_by_bin",
    "describe_unseen_values",
    "evaluate_expression",
    "fit_encoder",
    "fit_group_variables",
    "get_columns",
    "is_missing_label",
    "open_table",
    "sample_rows",
]
