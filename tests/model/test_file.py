import json
import math
import random
import sys
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import ModelFileError, OgiveError
from ogive.families import get_family
from ogive.model.storage import coefficients, schema_v2
from ogive.model.storage.conversion import find_record_classes, get_field_types

pytestmark = pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")

VERSION_1 = Path(__file__).parent / "version-1"
ROWS = VERSION_1 / "rows.csv"
VERSION_1_PREDICTIONS = json.loads((VERSION_1 / "predictions.json").read_bytes())
DATA_FILES = {"libsvm": "rows.libsvm", "locale": "locale.csv"}
BASE_OPTIONS = {"target": "y", "features": ["x", "kind", "day"]}
FIT_OPTIONS = {
    "maximum-likelihood": {
        **BASE_OPTIONS,
        "weights": "n",
        "offset": "shift",
        "cluster": "site",
        "recall": 0.9,
    },
    "firth": {**BASE_OPTIONS, "penalty": "firth", "positive": "no", "missing": "drop"},
    "grouped": {"target": "events", "trials": "n", "features": ["x"], "intervals": "profile"},
    "many-classes": {"target": "three", "features": ["x", "kind"], "baseline": {"three": 2}},
    "elastic-net": {"target": "three", "features": ["x", "kind"], "penalty": "elasticnet", "validate": 2},
    "text": {"target": "y", "features": ["x", "note"], "text": "note", "class_weight": "balanced"},
    "formula": {"formula": "y ~ kind * shift + log(n) + poly(site, 2) + bs(x, df=4)"},
    "descent": {**BASE_OPTIONS, "solver": "gd", "epochs": 5},
}


@pytest.fixture(params=FIT_OPTIONS)
def kind(request):
    return request.param


def test_a_loaded_model_is_identical(kind, tmp_path):
    model = ogive.fit(ROWS, **FIT_OPTIONS[kind])
    model.save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    intervals = model.uncertainty is not None
    assert loaded.predictions(ROWS, intervals=intervals).equals(model.predictions(ROWS, intervals=intervals))
    assert loaded.summary().to_dict() == model.summary().to_dict()
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


@pytest.mark.parametrize("name", VERSION_1_PREDICTIONS)
def test_version_1_file_predicts_as_before_and_after_saving_as_version_2(name, tmp_path):
    model, rows = ogive.load(VERSION_1 / f"{name}.json"), VERSION_1 / DATA_FILES.get(name, "rows.csv")
    intervals = model.uncertainty is not None
    expected, actual = pl.DataFrame(VERSION_1_PREDICTIONS[name]), model.predictions(rows, intervals=intervals)
    assert actual["prediction"].head(len(expected)).to_list() == expected["prediction"].to_list()
    # The last bit depends on the machine's BLAS and exp.
    np.testing.assert_allclose(
        actual.drop("prediction").head(len(expected)), expected.drop("prediction"), rtol=1e-11
    )
    model.save(tmp_path / "model.json")
    assert ogive.load(tmp_path / "model.json").predictions(rows, intervals=intervals).equals(actual)


@pytest.mark.parametrize("class_count", [2, 3, 7, 8, 40])
def test_probabilities_equal_the_version_1_formulas_to_the_last_bit(class_count):
    family = get_family(class_count)
    predictor = np.random.default_rng(0).normal(0, 8, (500, family.predictor_count))
    if class_count == 2:
        odds = np.exp(-np.abs(predictor))
        expected = np.where(predictor * [-1, 1] >= 0, 1, odds) / (1 + odds)
    else:
        odds = np.exp(predictor - predictor.max(axis=1, keepdims=True))
        expected = odds / odds.sum(axis=1, keepdims=True)
    np.testing.assert_array_equal(family.compute_probabilities(predictor), expected)


def test_model_that_would_not_load_is_not_saved(binary_model, tmp_path):
    estimation = replace(binary_model.estimation, log_likelihood=math.nan)
    with pytest.raises(ModelFileError, match="log_likelihood"):
        replace(binary_model, estimation=estimation).save(tmp_path / "model.json")
    assert not any(tmp_path.iterdir())


def collect_floats(node):
    if isinstance(node, dict | list):
        return set().union(*map(collect_floats, node.values() if isinstance(node, dict) else node))
    return {node} if isinstance(node, float) else set()


@pytest.mark.parametrize("name", VERSION_1_PREDICTIONS)
def test_migration_keeps_every_number_and_note(name, tmp_path):
    ogive.load(VERSION_1 / f"{name}.json").save(tmp_path / "model.json")
    old, new = (
        json.loads(path.read_bytes()) for path in (VERSION_1 / f"{name}.json", tmp_path / "model.json")
    )
    assert new["version"] == 2 and collect_floats(old) <= collect_floats(new)
    assert new["coef"] == old["coef"] and new["estimation"]["notes"] == old["estimation"]["notes"]
    assert old["root"] in new.values()
    if len(old["coef"][0]) == 1:
        assert new["estimation"]["event_count"] == pytest.approx(sum(old["evaluations"][0]["confusion"][1]))


def test_schema_has_the_classes_and_fields_of_the_model():
    def list_fields(root):
        return {name: set(get_field_types(cls)) for name, cls in find_record_classes(root).items()}

    stored = list_fields(schema_v2.Model)
    del stored["PackedMatrix"]
    assert stored == list_fields(ogive.Model)


def test_non_finite_limits_survive_saving(binary_model, tmp_path):
    low = binary_model.uncertainty.low.copy()
    low[:3, 0] = -np.inf, np.nan, np.inf
    replace(binary_model, uncertainty=replace(binary_model.uncertainty, low=low)).save(
        tmp_path / "model.json"
    )
    np.testing.assert_array_equal(ogive.load(tmp_path / "model.json").uncertainty.low, low)


def test_checksum_detects_a_changed_number_and_ignores_formatting(binary_model, tmp_path):
    binary_model.save(path := tmp_path / "model.json")
    entries = json.loads(path.read_bytes())
    path.write_text(json.dumps(entries, indent=2), newline="\r\n")
    np.testing.assert_array_equal(ogive.load(path).coef, binary_model.coef)
    entries["coef"][0][0] = math.nextafter(entries["coef"][0][0], math.inf)
    path.write_text(json.dumps(entries))
    with pytest.raises(ModelFileError, match="checksum"):
        ogive.load(path)


@pytest.mark.parametrize("shape", [(1, 1), (15, 16), (16, 15), (70_000, 1), (9_000, 20)])
def test_coefficient_blocks_equal_the_encoding_of_the_whole_matrix(shape):
    matrix = np.random.default_rng(0).standard_cauchy(shape) ** 9
    rows = matrix.tolist()
    assert b"".join(coefficients.encode_msgpack(matrix)) == msgspec.msgpack.encode(rows)
    assert json.loads(b"".join(coefficients.encode_json(matrix))) == rows
    for indent in (None, 1):
        assert coefficients.decode_json(json.dumps(rows, indent=indent).encode()).tolist() == rows


@pytest.mark.parametrize("content", ["null", "[]", "[1.0]", "[[1.0], []]", '[["inf"]]', "[[[1.0]]]", "{}"])
def test_coefficients_that_are_not_a_matrix_are_refused(content):
    with pytest.raises(ValueError, match="coefficients"):
        coefficients.decode_json(content.encode())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_unicode_is_saved_in_the_notes(tmp_path):
    (path := tmp_path / "a\udcff.csv").write_text("A title\n\n" + ROWS.read_text("utf-8"), "utf-8")
    ogive.fit(path, **BASE_OPTIONS).save(tmp_path / "model.json")
    assert any("a\\udcff.csv" in note for note in ogive.load(tmp_path / "model.json").notes)


def test_version_1_may_hold_escaped_surrogates_or_start_with_a_byte_order_mark(tmp_path):
    data = json.loads((VERSION_1 / "firth.json").read_text(encoding="utf-8"))
    data["estimation"]["notes"] = ["a\udcff\udc80", "\\\udcff", "\\udcff", "\U0001f600\udcff 한"]
    (tmp_path / "model.json").write_text(json.dumps(data), encoding="utf-8-sig")
    expected = ["a\\udcff\\udc80", "\\\\udcff", "\\udcff", "\U0001f600\\udcff 한"]
    assert ogive.load(tmp_path / "model.json").notes == expected


def test_failed_save_preserves_existing_file(binary_model, multinomial_model, tmp_path, monkeypatch):
    def raise_disk_full(matrix):
        yield b"[[0.5"
        raise OSError("No space left on device")

    binary_model.save(tmp_path / "model.json")
    monkeypatch.setattr(coefficients, "encode_json", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        multinomial_model.save(tmp_path / "model.json")
    assert ogive.load(tmp_path / "model.json").classes == binary_model.classes
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b"\x80\x04\x95 a pickle", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1, 2]", "not an Ogive model"),
        (b'{"format": "ogive-model", "version": "1"}', "no valid version"),
        (b'{"format": "ogive-model", "version": 3}', "newer"),
        (b'{"format": "ogive-model", "version": 1}', "damaged"),
    ],
    ids=range(7),
)
def test_invalid_file_is_refused(content, message, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ModelFileError, match=message):
        ogive.load(tmp_path / "model.json")


def test_truncated_file_is_refused(kind, tmp_path):
    content = (VERSION_1 / f"{kind}.json").read_bytes().rstrip()
    for length in random.Random(0).sample(range(len(content)), 20):
        (tmp_path / "model.json").write_bytes(content[:length])
        with pytest.raises(ModelFileError):
            ogive.load(tmp_path / "model.json")


def corrupt_value(data, rng):
    """Delete, repeat or replace one value, at any depth."""
    while True:
        key = rng.choice(list(data) if isinstance(data, dict) else range(len(data)))
        if not (isinstance(data[key], dict | list) and data[key] and rng.random() < 0.88):
            break
        data = data[key]
    action = rng.random()
    if action < 0.2:
        del data[key]
    elif action < 0.3 and isinstance(data, list):
        data.append(data[key])
    else:
        data[key] = rng.choice(
            [
                None,
                True,
                0,
                -1,
                3,
                10**30,
                10**400,
                0.5,
                1e308,
                math.nan,
                math.inf,
                "",
                "x",
                [],
                [[]],
                [1],
                {},
            ]
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_file_is_refused_or_is_still_a_working_model(kind, tmp_path):
    rng, rows, refused_count = random.Random(kind), pl.read_csv(ROWS).head(20), 0
    for _ in range(120):
        data = json.loads((VERSION_1 / f"{kind}.json").read_text(encoding="utf-8"))
        corrupt_value(data if rng.random() < 0.6 else data["encoder"], rng)
        (tmp_path / "model.json").write_text(json.dumps(data))
        try:
            model = ogive.load(tmp_path / "model.json")
        except ModelFileError:
            refused_count += 1
            continue
        assert str(model.summary()) and all(map(repr, model.evaluations))
        json.dumps(model.summary().to_dict(), allow_nan=False)
        try:
            assert len(model.predictions(rows, intervals=model.uncertainty is not None)) == 20
            assert model.evaluate(rows).rows <= 20
        except OgiveError:  # A renamed column is no longer in the table.
            pass
    assert refused_count > 60
