"""Splits documents into the n-grams that a text model counts.

String operations run once for each distinct token. The work for each occurrence is integer sorting.
"""

import itertools
from typing import NamedTuple

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import check_polars_threads, get_category_codes, quote_value
from ogive.parallel import map_columns
from ogive.preprocessing.design import CsrMatrix

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
"""The scripts in which a token is one character, since spaces do not mark off their words."""
_TOKEN = rf"[\w--{UNSPACED_SCRIPTS}]+(?:'[a-z]+)?|[^\s\p{{C}}]"
_STEM_LENGTH = 5
_MAX_TOKEN_LENGTH = 40
_BLOCK_TOKEN_COUNT = 1 << 16  # Tokens whose n-grams are sorted at a time, within the CPU cache.
_MAX_CHUNK_ROWS = 1000  # Strings that one polars query splits.
WORD, PAIR, TRIPLE, STEM, DIGITS = range(5)


class NgramCounts(NamedTuple):
    """The n-grams of some documents."""

    distinct: pl.DataFrame
    """Their `family` and their text (`gram`), sorted by both. Spaces separate the tokens of one."""
    counts: CsrMatrix
    """The count of each n-gram in each document."""

    def take(self, rows: np.ndarray) -> NgramCounts:
        """The n-grams of some of the documents."""
        indptr, indices, values, column_count = self.counts
        ends, entries = _gather_ranges(indptr, rows)
        return NgramCounts(self.distinct, CsrMatrix(ends, indices[entries], values[entries], column_count))


def count_ngrams(column: pl.Series) -> NgramCounts:
    """Count the words, pairs of words, triples of unspaced characters, stems and lengths of numbers.

    The `_codes` arrays have the index of the n-gram that starts at each token, or -1.
    """
    words, word_codes, indptr = _tokenize(column)
    has_next = np.ones(len(word_codes), bool)
    has_next[indptr[indptr > 0] - 1] = False
    pairs, pair_codes = _extend_ngrams(words, word_codes, words, np.roll(word_codes, -1), has_next)

    is_unspaced = words.str.contains(f"^[{UNSPACED_SCRIPTS}]").to_numpy()[word_codes]
    is_unspaced_pair = has_next & is_unspaced & np.roll(is_unspaced, -1)
    is_triple = is_unspaced_pair & np.roll(is_unspaced_pair, -1)
    triples, triple_codes = _extend_ngrams(pairs, pair_codes, words, np.roll(word_codes, -2), is_triple)

    # A stem pools the forms of a word, and a digit count pools telephone numbers, years or prices.
    stems, stem_by_word = _factorize_sorted(words.str.extract(rf"^(\pL[\pL\pM]{{{_STEM_LENGTH - 1}}})") + "*")
    digit_counts = words.str.extract(r"(\d+)").str.len_chars().cast(pl.String)
    numbers, number_by_word = _factorize_sorted("<" + digit_counts + "-digit>")
    families = [words, pairs, triples, stems, numbers]
    offsets = np.cumsum([0, *map(len, families)])

    def count_block(bounds: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The number of distinct n-grams in each of a range of documents, their indices and their counts."""
        ends = indptr[bounds[0] : bounds[1] + 1]
        tokens, row_keys = slice(ends[0], ends[-1]), np.arange(len(ends)) << 32
        token_keys, word = np.repeat(row_keys[:-1], np.diff(ends)), word_codes[tokens]
        codes = [word, pair_codes[tokens], triple_codes[tokens], stem_by_word[word], number_by_word[word]]
        cells = [(token_keys + offset + part)[part >= 0] for part, offset in zip(codes, offsets)]
        keys, counts = np.unique(np.concatenate(cells), return_counts=True)
        return np.diff(keys.searchsorted(row_keys)), keys.astype(np.int32), counts.astype(np.float32)

    starts = np.unique(indptr.searchsorted(np.arange(0, indptr[-1] + 1, _BLOCK_TOKEN_COUNT))).tolist()
    blocks = map_columns(count_block, list(itertools.pairwise([*starts, len(column)])), len(word_codes))
    lengths, indices, counts = map(np.concatenate, zip(*blocks))
    family = np.repeat(np.arange(len(families), dtype=np.uint8), np.diff(offsets))
    distinct = pl.DataFrame({"family": family, "gram": pl.concat(families)})
    return NgramCounts(distinct, CsrMatrix(np.append(0, lengths.cumsum()), indices, counts, distinct.height))


def _tokenize(column: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The distinct tokens in order, each token's index among them, and each document's token offset."""
    if column.dtype.is_nested():
        raise InputError(f"Column {quote_value(column.name)} holds lists or records, not text.")
    # No token spans a space, so the regular expression runs only on the distinct strings between spaces.
    text = pl.col("text")
    fields, field_codes, field_indptr = _split_strings(
        column.cast(pl.String).fill_null(""), text.str.replace_all("\n", " ", literal=True).str.split(" ")
    )
    # Normalising is slow, and changes nothing in ASCII.
    non_ascii = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text)
    normalized = non_ascii.str.normalize("NFKC").str.replace_all("’", "'", literal=True).fill_null(text)
    tokens, codes, indptr = _split_strings(fields, normalized.str.to_lowercase().str.extract_all(_TOKEN))
    words, word_by_token = _factorize_sorted(tokens.str.head(_MAX_TOKEN_LENGTH))
    ends, entries = _gather_ranges(indptr, field_codes)
    return words, word_by_token[codes][entries], ends[field_indptr]


def _split_strings(strings: pl.Series, split: pl.Expr) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """The distinct parts that `split` gives, each part's index among them, and each string's part offset."""
    check_polars_threads()
    query = split.cast(pl.List(pl.Categorical(pl.Categories.random())))
    frame = strings.to_frame("text")
    chunks = list(frame.iter_slices(_MAX_CHUNK_ROWS)) or [frame]
    parts = pl.concat(pl.collect_all([chunk.lazy().select(query) for chunk in chunks])).to_series()
    labels = get_category_codes(parts.explode(empty_as_null=False))
    return labels.distinct, labels.codes, np.append(0, parts.list.len().to_numpy().cumsum(dtype=np.intp))


def _gather_ranges(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of `rows` of a ragged array once concatenated, and the indices of their entries."""
    lengths = np.diff(indptr)[rows]
    ends = np.zeros(len(rows) + 1, np.intp)
    np.cumsum(lengths, out=ends[1:])
    entries = np.repeat(indptr[rows] - ends[:-1], lengths)
    entries += np.arange(len(entries))
    return ends, entries


def _extend_ngrams(
    prefixes: pl.Series, prefix_codes: np.ndarray, words: pl.Series, word_codes: np.ndarray, mask: np.ndarray
) -> tuple[pl.Series, np.ndarray]:
    """The distinct n-grams of a prefix and a word at the tokens in `mask`, and each token's index or -1."""
    word_count, codes = max(1, len(words)), np.full(len(mask), -1, np.int32)
    keys, codes[mask] = _factorize_integers(prefix_codes[mask] * np.int64(word_count) + word_codes[mask])
    return prefixes.gather(keys // word_count) + " " + words.gather(keys % word_count), codes


def _factorize_sorted(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct values in order, and the index of each value among them, or -1 for a null."""
    distinct = column.drop_nulls().unique().sort().alias("gram")
    return distinct, (column.rank("dense").fill_null(0).cast(pl.Int32) - 1).to_numpy()


def _factorize_integers(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(keys, return_inverse=True)`, several times faster if a key and its index fit in 63 bits.

    It overwrites `keys`.
    """
    bits = len(keys).bit_length()
    if not len(keys) or int(keys.max()).bit_length() + bits > 63:
        return np.unique(keys, return_inverse=True)
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & (1 << bits) - 1
    keys >>= bits
    is_first, inverse = np.append(True, keys[1:] != keys[:-1]), np.empty(len(keys), np.int32)
    inverse[order] = is_first.cumsum(dtype=np.int32) - 1
    return keys[is_first], inverse
