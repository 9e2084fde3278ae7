"""Migration of a model from version 1 of the model file to version 2."""

from ogive.model.storage import schema_v1 as v1
from ogive.model.storage import schema_v2 as v2
from ogive.model.storage.encoder_migration import migrate_encoder
from ogive.model.storage.records import PackedMatrix, migrate_record


def migrate_model(model: v1.Model) -> v2.Model:
    """Return the version 2 model with the same predictions, estimates and evaluations."""
    return migrate_record(
        model,
        v2.Model,
        encoder=migrate_encoder(model.encoder),
        estimation=_migrate_estimation(model),
        uncertainty=model.uncertainty and migrate_record(model.uncertainty, v2.Uncertainty),
        evaluations=[_migrate_evaluation(evaluation) for evaluation in model.evaluations],
        root=model.root and migrate_record(model.root, PackedMatrix),
    )


def _migrate_estimation(model: v1.Model) -> v2.Estimation:
    estimation = model.estimation
    event_counts = (
        evaluation.per_class[0].weight
        for evaluation in model.evaluations
        if evaluation.scored_on == "training" and len(evaluation.per_class) == 1
    )
    tuning = estimation.tuning and migrate_record(estimation.tuning, v2.Tuning)
    return migrate_record(estimation, v2.Estimation, tuning=tuning, event_count=next(event_counts, None))


def _migrate_evaluation(evaluation: v1.Evaluation) -> v2.Evaluation:
    per_class = [
        migrate_record(
            scores, v2.ClassScores, curves=scores.curves and migrate_record(scores.curves, v2.Curves)
        )
        for scores in evaluation.per_class
    ]
    calibration = migrate_record(evaluation.calibration, v2.Calibration)
    return migrate_record(evaluation, v2.Evaluation, calibration=calibration, per_class=per_class)
