"""Finds the strata and primary sampling units of a survey in the table, before any row is left out."""

import numpy as np

from ogive.errors import InputError
from ogive.inference import SurveyDesign
from ogive.io import Batch, BatchSource, format_list, format_value, quote_value
from ogive.preprocessing import OutcomeSpec


def find_survey_design(batches: BatchSource, outcome: OutcomeSpec) -> SurveyDesign | None:
    """The design that the option survey_strata describes, if any. Each stratum needs two units."""
    if outcome.survey_strata is None:
        return None
    units, labels = zip(*batches.map_reduce(_list_units, outcome))
    stratum_ids, unit_counts = np.unique(np.unique(np.vstack(units), axis=0)[:, 0], return_counts=True)
    if len(lonely_ids := stratum_ids[unit_counts < 2]):
        names = {stratum: label for part in labels for stratum, label in part.items()}
        raise InputError(
            f"A variance needs two {'clusters' if outcome.cluster else 'rows'} in each stratum, but "
            f"{quote_value(outcome.survey_strata)} has only one in "
            f"{format_list(sorted(names[stratum] for stratum in lonely_ids.tolist()))}: "
            "merge each with a similar stratum."
        )
    return SurveyDesign(stratum_ids, unit_counts)


def _list_units(batch: Batch, outcome: OutcomeSpec) -> list[tuple[np.ndarray, dict[int, str]]]:
    """The distinct pairs of stratum and unit ids, and the label of each stratum."""
    assert outcome.survey_strata is not None
    rows = np.flatnonzero(~outcome.find_ungrouped_rows(batch))
    grouped = batch.take(rows)
    strata = outcome.hash_clusters(grouped, outcome.survey_strata)
    units = outcome.hash_clusters(grouped, outcome.cluster) if outcome.cluster else batch.row_offset + rows
    stratum_ids, first_rows = np.unique(strata, return_index=True)
    labels = map(format_value, grouped.get_column(outcome.survey_strata).gather(first_rows))
    return [(np.unique(np.column_stack([strata, units]), axis=0), dict(zip(stratum_ids.tolist(), labels)))]
