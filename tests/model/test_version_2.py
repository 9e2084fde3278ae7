"""Files saved in format version 2 keep opening, whole, and predicting the same."""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")

DIRECTORY = Path(__file__).parent / "version-2"
FIXTURES = json.loads((DIRECTORY / "predictions.json").read_bytes())


@pytest.mark.parametrize("name", FIXTURES)
def test_version_2_file_predicts_as_when_saved(name):
    model, expected = ogive.load(DIRECTORY / f"{name}.json"), pl.DataFrame(FIXTURES[name]["predictions"])
    actual = model.predictions(DIRECTORY / FIXTURES[name]["table"], intervals=model.uncertainty is not None)
    assert_frame_equal(actual.head(len(expected)), expected, check_dtypes=False, rel_tol=1e-10, abs_tol=0)


@pytest.mark.parametrize("name", FIXTURES)
def test_version_2_file_is_saved_again_unchanged(name, tmp_path):
    ogive.load(DIRECTORY / f"{name}.json").save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_bytes() == (DIRECTORY / f"{name}.json").read_bytes()
