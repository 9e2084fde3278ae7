"""Design-based variance for a stratified sample of clusters drawn with replacement (Binder, 1983)."""

from dataclasses import dataclass, replace

import numpy as np

from ogive.data import Dataset, Partition


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """The strata of a survey. A primary sampling unit is a cluster within a stratum, or else a row."""

    stratum_ids: np.ndarray
    """The values of the tag "survey_stratum", in ascending order."""
    unit_counts: np.ndarray
    """The units of each stratum, including those whose rows are all left out of the fit."""

    def tag_units(self, partition: Partition) -> Partition:
        """Set the tag "cluster" to each row's unit, and "stratum_size" to the unit count of its stratum."""
        tags, stratum_count = partition.tags, len(self.stratum_ids)
        strata = np.searchsorted(self.stratum_ids, tags["survey_stratum"])
        clusters = tags["cluster"] if "cluster" in tags else partition.row_offset + np.arange(len(strata))
        unit_ids = clusters % (2**62 // stratum_count) * stratum_count + strata
        return replace(
            partition, tags={**tags, "cluster": unit_ids, "stratum_size": self.unit_counts[strata]}
        )


def center_within_strata(data: Dataset, scores: np.ndarray) -> tuple[np.ndarray, int]:
    """Return rows whose outer products sum to the variance of the total score, and its degrees of freedom.

    `data` has the tags of `SurveyDesign.tag_units`, and `scores` has a row for each unit in order of id.
    """
    units = _select_distinct_units(np.vstack(data.map_reduce(_list_units)))
    _, first_units, strata = np.unique(units[:, 1], return_index=True, return_inverse=True)
    sizes, means = units[first_units, 2], np.zeros((len(first_units), scores.shape[1]))
    np.add.at(means, strata, scores)
    means /= sizes[:, None]
    # A unit that is left out has a score of zero, as in R's estimates for a subpopulation.
    absent_counts, factors = sizes - np.bincount(strata), sizes / (sizes - 1)
    present = (scores - means[strata]) * np.sqrt(factors)[strata, None]
    return np.vstack([present, means * np.sqrt(factors * absent_counts)[:, None]]), len(units) - len(sizes)


def _list_units(partition: Partition) -> list[np.ndarray]:
    columns = [partition.tags[name] for name in ("cluster", "survey_stratum", "stratum_size")]
    return [_select_distinct_units(np.column_stack(columns))]


def _select_distinct_units(units: np.ndarray) -> np.ndarray:
    return units[np.unique(units[:, 0], return_index=True)[1]]
