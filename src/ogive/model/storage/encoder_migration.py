"""Migration of the encoder from version 1 of the model file to version 2."""

from ogive.model.storage import encoder_schema_v2 as v2
from ogive.model.storage import schema_v1 as v1
from ogive.model.storage.records import Record, migrate_record

_VERSION_1_MISSING_LABELS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?")


def migrate_encoder(encoder: v1.Encoder) -> v2.Encoder:
    """Return the version 2 encoder that builds the same design matrix."""
    return v2.Encoder(
        outcome=_migrate_outcome(encoder.outcome),
        variables={name: _migrate_variable(variable) for name, variable in encoder.variables.items()},
        blocks=[
            migrate_record(block, v2.Block, factors=list(map(_migrate_factor, block.factors)))
            for block in encoder.blocks
        ],
        source_format=migrate_record(encoder.habits, v2.SourceFormat),
    )


def _migrate_outcome(outcome: v1.Outcome) -> v2.OutcomeSpec:
    return migrate_record(
        outcome,
        v2.OutcomeSpec,
        {
            "bound": "comparison_value",
            "each_trials": "constant_trial_count",
            "against_rest": "one_vs_rest",
            "grouped": "is_grouped",
        },
        offset_expression=["column", outcome.offset] if outcome.offset else None,
        na_level_columns=[
            column for column in [outcome.cluster] if column and column not in outcome.required
        ],
    )


def _migrate_variable(
    variable: v1.Number | v1.Category | v1.Text | v1.Features,
) -> v2.NumericVariable | v2.CategoricalVariable | v2.TextVariable | v2.LibsvmVariable:
    match variable:
        case v1.Number(column, fill, low, high, date, indicated):
            return v2.NumericVariable(column, fill, low, high, date, indicated)
        case v1.Category(column, levels, shares, baseline):
            # Version 1 kept markers such as NA as levels, and scored any other marker as the first of them.
            markers = [level for level in levels if level.lower() in _VERSION_1_MISSING_LABELS]
            aliases = dict.fromkeys(_VERSION_1_MISSING_LABELS, markers[0]) if markers else {}
            return v2.CategoricalVariable(column, levels, shares, baseline, aliases)
        case v1.Text():
            return migrate_record(variable, v2.TextVariable)
    return migrate_record(variable, v2.LibsvmVariable)


def _migrate_factor(factor: v1.Curve | v1.Indicators | v1.Bag) -> Record:
    match factor:
        case v1.Curve():
            basis = "identity" if factor.basis == "plain" else factor.basis
            return migrate_record(factor, v2.BasisExpansion, {"width": "column_count"}, basis=basis)
        case v1.Indicators():
            return v2.OneHotFactor(factor.column, factor.full)
        case v1.Bag():
            return v2.SparseFeatureFactor(factor.column)
