"""Helpers for the tests of reading."""

import pickle
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from dimred_gpu.io import _limits, read


@pytest.fixture
def small_pieces(monkeypatch):
    """Samples, batches and parts so small that a file of a few kB has many."""
    sizes = {"SAMPLE_BYTES": 600, "BATCH_BYTES": 500, "SMALLEST_BATCH_BYTES": 1, "PART_BYTES": 1500}
    for name, size in sizes.items():
        monkeypatch.setattr(_limits, name, size)


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def dense(X):
    return X if isinstance(X, np.ndarray) else X.toarray()


def batches_of(dataset):
    """Every batch, having checked that parts pickle, skip and never give an empty one."""
    every = []
    for part in dataset.parts:
        batches = list(pickle.loads(pickle.dumps(part)).batches())
        assert all(batch.X.shape[0] for batch in batches)
        for batch, again in zip(batches[1:], part.batches(skip=1), strict=True):
            np.testing.assert_array_equal(dense(batch.X[:3]), dense(again.X[:3]))
        every += batches
    return every


def load(paths, **options):
    dataset = read(paths, **options)
    batches = batches_of(dataset)
    return SimpleNamespace(
        columns=dataset.get_feature_names_out().tolist(),
        X=np.vstack([dense(batch.X) for batch in batches]),
        y=None if batches[0].y is None else np.concatenate([batch.y for batch in batches]).tolist(),
        kept=None if batches[0].kept is None else pa.concat_tables(batch.kept for batch in batches),
    )


def rows_of(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def word_counts(dataset):
    return [
        {word: count for word, count in zip(batch.words.to_list(), row, strict=True) if count}
        for batch in batches_of(dataset)
        for row in batch.X.toarray()
    ]
