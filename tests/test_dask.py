"""A real cluster of worker processes on loopback gives the one-process result."""

import os
import signal
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from oracles import assert_promise, close, correlated, documents, equal
from samples import write_table, write_texts
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold, StratifiedKFold

import dimred_gpu as dg
from dimred_gpu import PCA, DataError, FeatureSelector, PCRegression
from dimred_gpu.io import read


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def chunked(X, rows=70):
    return da.from_array(X, chunks=(rows, *X.shape[1:]), asarray=False)


@pytest.mark.parametrize("solver", ["auto", "gram_eigh", "lanczos", "full"])
def test_pca(client, solver):
    weights = np.arange(300) % 3
    for X in (correlated(300, 40, mean=50, dtype=np.float32), documents(300, 400)[0]):
        model = PCA(4, svd_solver=solver).fit(chunked(X), sample_weight=weights)
        assert_promise(model, X, weights)
        output = model.transform(chunked(X))
        assert isinstance(output, da.Array)
        assert (output.shape, output.dtype) == ((300, 4), X.dtype)
        close(output.compute(), model.transform(X), atol=1e-5)


def test_every_worker_may_be_waiting_for_a_fit_of_its_own(client):
    X = correlated(300, 5)
    fits = client.map(lambda k: PCA(k).fit(da.from_array(X, chunks=(70, 5))), [1, 2, 3])
    for fit in fits:
        assert_promise(fit.result(timeout=60), X)


@pytest.mark.parametrize("kind", [PCRegression, dg.PLSRegression])
@pytest.mark.parametrize("width", [6, 300])
def test_regressions_and_outliers(client, kind, width):
    X, y, groups = correlated(100, width), np.arange(100.0) % 7, np.arange(100) % 11
    model, expected = (
        kind(cv=2, max_components=2).fit(form(X), form(y), groups=groups) for form in (chunked, np.array)
    )
    close(model.cv_errors_, expected.cv_errors_, rtol=1e-6)
    close(model.predict(chunked(X)).compute(), expected.predict(X), rtol=1e-6)
    close((pca := PCA(2).fit(X)).q_residuals(chunked(X)).compute(), pca.q_residuals(X))


def test_selection(client):
    X, y = documents(400, 90)
    folds = StratifiedKFold(5)
    expected = FeatureSelector(k="cv", cv=folds).fit(X, y)
    for data in (chunked(X), da.from_array(X.toarray(), chunks=(150, 40))):
        model = FeatureSelector(k="cv").fit(data, chunked(y, 110))
        equal(model.counts_, expected.counts_)
        equal(model.order_, expected.order_)
        close(model.cv_scores_, expected.cv_scores_)
        equal(model.transform(data).compute(), expected.transform(X))
        close(dg.gain_ratio(data, y.tolist(), threshold="mean"), dg.gain_ratio(X, y, threshold="mean"))


@pytest.mark.parametrize("criterion", ["impurity", "f_classif", "variance_reduction", "f_regression"])
def test_selection_of_measurements(client, tmp_path, criterion):
    paths, X, y = write_table(tmp_path, files=2, rows=2100)
    if criterion in ("impurity", "f_classif"):
        y = (y > np.median(y)) * 1
        for path, labels in zip(paths, np.split(y, 2), strict=True):
            pd.read_csv(path, dtype=str).assign(target=labels).to_csv(path, index=False)
    make = partial(FeatureSelector, criterion, "cv" if criterion in ("f_classif", "variance_reduction") else 2, cv=2)
    expected, files = make().fit(X, y), read(paths, label="target")
    for data in [(files,), (files.on(client),), (chunked(X, 1700), y)]:
        model = make().fit(*data)
        for result in ("scores_", "thresholds_", "cv_scores_"):
            close(getattr(model, result, 0), getattr(expected, result, 0))


def test_frames_with_unknown_and_empty_partitions(client):
    frame = pd.DataFrame(correlated(200, 4), columns=list("abcy"))
    lazy = dd.from_pandas(frame.assign(row=range(200)), npartitions=5)
    lazy, frame = lazy[(lazy.row < 37) | (lazy.row > 90)], frame.drop(range(37, 91))
    X, y = frame[list("abc")], frame.y
    expected = PCRegression(cv=KFold(5)).fit(X, y)
    for targets in (lazy.y, y):
        model = PCRegression().fit(lazy[list("abc")], targets)
        close(model.cv_errors_, expected.cv_errors_)
    close(model.predict(lazy[list("abc")]).compute(), expected.predict(X))
    assert model.feature_names_in_.tolist() == list("abc")


def test_gpu_chunks(client, gpu):
    X = correlated(200, 6)
    chunks = chunked(X).map_blocks(gpu.array, meta=gpu.array(X[:0]))
    model = PCA(2).fit(chunks)
    assert_promise(model, X)
    assert (model.device_, PCA(2, device="cuda").fit(chunked(X)).device_) == ("cuda:0", "cuda:0")
    assert gpu.owns(model.transform(chunks).compute(scheduler="synchronous"))  # the stand-in cannot be sent


def test_an_error_on_a_worker_names_its_cause(client):
    X = correlated(200, 6)
    X[150, 2] = np.nan
    with pytest.raises(DataError, match="NaN in column 2, row 150"):
        PCA().fit(chunked(X))


def test_workers_read_files(client, tmp_path):
    paths, texts, y = write_texts(tmp_path, files=20, rows=15)
    X, dataset = CountVectorizer().fit_transform(texts), read(paths, label="topic", text="body").on(client)
    equal(FeatureSelector().fit(dataset).counts_, FeatureSelector().fit(X, y).counts_)
    model = PCA(3, svd_solver="lanczos").fit(dataset)
    assert_promise(model, X)
    close(np.vstack([block for block, _ in model.transform(dataset)]), model.transform(texts))
    paths, X, y = write_table(tmp_path, files=20, rows=7)
    expected = PCRegression(cv=KFold(5)).fit(X, y)
    close(PCRegression().fit(read(paths, label="target").on(client)).cv_errors_, expected.cv_errors_)


def kill_first_caller(marker, block, block_id=None):
    if block_id[0] == 3 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


@pytest.mark.parametrize("model", [FeatureSelector(), PCA(3, svd_solver="lanczos")], ids=repr)
def test_a_worker_killed_in_mid_job(client, tmp_path, model):
    client.wait_for_workers(2)
    X, y = documents(500, 60)
    fatal = chunked(X).map_blocks(partial(kill_first_caller, tmp_path / "killed"), meta=scipy.sparse.csr_array((0, 0)))
    model.fit(fatal, y)
    assert (tmp_path / "killed").exists()
    if isinstance(model, PCA):
        assert_promise(model, X)
    else:
        equal(model.counts_, [(X[y == label] > 0).sum(axis=0) for label in range(4)])


def test_progress_goes_to_standard_error(client, capsys):
    X = correlated(200, 6)
    assert_promise(PCA(verbose=True).fit(chunked(X)), X)
    shown = capsys.readouterr()
    assert (shown.out, "100%" in shown.err) == ("", True)
