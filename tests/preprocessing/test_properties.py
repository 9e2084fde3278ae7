"""Seeded properties: dividing, weighting or damaging the input changes nothing that it should not."""

import contextlib
import csv
import io
import json
import random

import msgspec
import numpy as np
import polars as pl
import pytest

from ogive.errors import InputError
from ogive.io import ReadOptions
from ogive.model.storage import encoder_schema_v2
from ogive.model.storage.conversion import convert_from_schema, convert_to_schema
from ogive.preprocessing import open_table
from ogive.preprocessing.formula import distribution

MODELS = [
    {},
    {"text": ["remark"], "categorical": ["age"]},
    {"missing": "drop"},
    {
        "missing": "auto",
        "formula": "y ~ ns(income, 3) + rcs(age, 4) + cut(balance, 3) + I(plan == 'basic') - 1",
    },
    {"formula": "y ~ bs(income, df=5) + poly(age, 2) * plan + scale(balance):region"},
]


def assert_same_encoder(encoding, expected):
    assert encoding.names == expected.names
    np.testing.assert_allclose(encoding.encoder.means, expected.encoder.means, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(encoding.encoder.scales, expected.encoder.scales, rtol=1e-10)
    np.testing.assert_allclose(encoding.fit_result.class_weight_sums, expected.fit_result.class_weight_sums)


@pytest.mark.parametrize("options", MODELS)
def test_batches_give_the_same_encoding(options, encoded, customers, write):
    # Sorted, so that some batches have one class, and some levels come only at the end.
    path = write(customers.sort("y", "plan").write_csv())
    whole, batched = encoded(path, **options), encoded(path, size=1500, **options)
    assert_same_encoder(batched, whole)
    assert batched.notes == whole.notes
    np.testing.assert_allclose(batched.X, whole.X, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("options", MODELS)
def test_weights_equal_repeated_rows(options, encoded, customers):
    table = customers.with_columns(w=np.random.default_rng(2).integers(0, 4, len(customers)))
    extreme_values = {"income": 1e300, "plan": pl.lit("none"), "remark": pl.lit("zzz"), "y": pl.lit("maybe")}
    table = table.with_columns(
        pl.when(pl.col("w") == 0).then(value).otherwise(name).alias(name)
        for name, value in extreme_values.items()
    )
    repeated = table[np.repeat(np.arange(len(table)), table["w"])].drop("w")
    weighted, expected = encoded(table, weights="w", **options), encoded(repeated, **options)
    assert_same_encoder(weighted, expected)
    rows = np.repeat(weighted.X, weighted.examples.weights.astype(int), axis=0)
    np.testing.assert_allclose(rows, expected.X, rtol=1e-10, atol=1e-12)


def test_a_bounded_distribution_does_not_depend_on_the_batches(monkeypatch):
    monkeypatch.setattr(distribution, "MAX_DISTINCT_VALUES", 200)
    values = np.random.default_rng(0).normal(100, 1, 5000)
    parts = [
        distribution.Distribution.from_values(part, np.ones(len(part)))
        for part in np.split(values, [10, 10, 3000])
    ]
    whole, added = distribution.Distribution.from_values(values, np.ones(5000)), sum(parts[1:], parts[0])
    assert len(whole.values) <= 201
    np.testing.assert_array_equal([added.values, added.weights], [whole.values, whole.weights])


@pytest.mark.parametrize("seed", range(40))
def test_csv_module_output_round_trips(seed, write):
    rng = random.Random(seed)
    pieces = ["a", "Zoë", "好", " ", ",", ";", "\t", '"', "'", "\n", "\\", "|", "#", "7"]
    width, delimiter = rng.randint(1, 4), rng.choice(",;\t|")
    rows = [
        [
            rng.randint(-9999, 9999),
            *("x" + "".join(rng.choices(pieces, k=rng.randint(0, 5))) for _ in range(width)),
        ]
        for _ in range(rng.randint(3, 60))
    ]
    file = io.StringIO()
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([[f"c{j}" for j in range(width + 1)], *rows])
    table = open_table(write(file.getvalue().encode(rng.choice(["utf-8", "utf-16"]))), ReadOptions())
    assert [
        list(row) for batch in table.iter_batches(rng.choice([200, 9999])) for row in batch.frame.rows()
    ] == rows


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_file_is_read_or_rejected(seed, encoded, customers, write):
    rng, table = random.Random(seed), customers[:25]
    parquet, workbook = io.BytesIO(), io.BytesIO()
    table.write_parquet(parquet), table.write_excel(workbook)
    texts = [table.write_csv(), table.write_csv(separator=";", decimal_comma=True), table.write_ndjson()]
    texts += [table.write_csv(quote_style="always", separator=" "), "1 1:2 3:4\n0 2:1.5\n" * 9]
    junk = [b'"', b"\n", b"\r", b",", b";", b"\0", b"\xff", b"{", b"[", b":", b"1e999", b"\t", b" ", b""]
    trained = encoded(table)
    for content in [*(text.encode() for text in texts), parquet.getvalue(), workbook.getvalue()]:
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(content) + 1) if rng.random() < 0.7 else rng.randrange(60)
            content = content[:at] + rng.choice(junk) + content[at + rng.choice([0, 0, 1, 9, 9999]) :]
        with contextlib.suppress(InputError):
            encoding = encoded(
                write(content), None if b"3:4" in content else "y", size=rng.choice([None, 700])
            )
            assert np.isfinite(encoding.X).all()
        with contextlib.suppress(InputError):
            assert np.isfinite(trained.design(write(content)).toarray()).all()


def iter_paths(data, path=()):
    """The path to each part of some JSON data, but for the tails of long lists."""
    items = data.items() if isinstance(data, dict) else enumerate(data[:3]) if isinstance(data, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from iter_paths(item, (*path, key))


def test_a_damaged_encoder_works_or_is_rejected(encoded, customers):
    encoder = encoded(customers, text=["remark"], **MODELS[-1]).encoder
    text, rng, refused = msgspec.json.encode(convert_to_schema(encoder)), random.Random(0), 0
    paths = list(iter_paths(json.loads(text)))
    for *path, last in paths:
        data = parent = json.loads(text)
        for key in path:
            parent = parent[key]
        parent[last] = rng.choice([None, -1, 0, 10**400, 0.5, float("nan"), "", "plan", [], [[]], {}, True])
        try:
            struct = msgspec.json.decode(json.dumps(data), type=encoder_schema_v2.Encoder)
            damaged = convert_from_schema(struct, type(encoder))
        except ValueError:
            refused += 1
            continue
        with contextlib.suppress(InputError):
            design = damaged.encode_examples(damaged.open_table(customers[:5], outcome=True).read()).design
            assert design.toarray().shape[1] == len(damaged.terms)
    assert refused > len(paths) / 2
