"""Short batches of wide float32 rows are summarised as tall ones."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dimred_gpu import PCA, Notice
from dimred_gpu._data.batches import Batch
from dimred_gpu._data.checkpoint import Checkpoint, PassRecord
from dimred_gpu._data.joining import joined
from dimred_gpu.io import read

X = (np.random.default_rng(0).normal(size=(3000, 256)) / np.arange(1, 257)).astype(np.float32)


def variances(X):
    return np.linalg.eigvalsh(np.cov(X.T.astype(float)))[::-1][:3]


@pytest.mark.parametrize("seed", range(5))
def test_every_row_comes_once_and_in_order(seed):
    rng = np.random.default_rng(seed)
    blocks = np.split(X, np.sort(rng.integers(len(X), size=40)))
    batches = [Batch(block, y=block[:, 0] if rng.random() < 0.1 else None) for block in blocks]
    tall, counts = zip(*joined(iter(batches), most_bytes=200 * 1024), strict=True)
    np.testing.assert_array_equal(np.concatenate([batch.X for batch in tall]), X)
    assert len(tall) < sum(counts) == len(batches)
    assert sum(batch.y is not None for batch in tall) == sum(batch.y is not None for batch in batches)


def test_gaps_and_a_checkpoint(tmp_path, monkeypatch):
    vectors = pa.FixedSizeListArray.from_arrays(X.ravel(), 256, mask=pa.array(np.arange(len(X)) == 2500))
    pq.write_table(pa.table({"v": vectors}), tmp_path / "x.parquet")

    def fit():
        with Checkpoint(tmp_path / "work", "job") as checkpoint:
            dataset = replace(read(tmp_path / "x.parquet", max_memory="8MB"), checkpoint=checkpoint)
            return PCA(3, max_memory="8MB").fit(dataset)

    def write_then_die(record, progress):
        assert progress.batches > 1
        record.write(progress)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(PassRecord, "offer", write_then_die)
        fit()
    with pytest.warns(Notice, match="1 of 3,000 rows"):
        np.testing.assert_allclose(fit().explained_variance_, variances(np.delete(X, 2500, axis=0)), rtol=1e-5)


def test_a_kept_column_does_not_hold_the_vectors_in_memory(tmp_path):
    pq.write_table(pa.table({"id": np.arange(len(X)), "v": list(X)}), tmp_path / "x.parquet")
    dataset = read(tmp_path / "x.parquet", keep="id", max_memory="50MB")
    before = pa.total_allocated_bytes()
    kept = [batch.kept for batch in dataset.batches()]
    assert sum(map(len, kept)) == len(X)
    assert pa.total_allocated_bytes() - before < X.nbytes / 10
