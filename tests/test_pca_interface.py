"""What users of scikit-learn's PCA expect, and the kinds of array that go in and come out."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
import sklearn.decomposition
from backends import host
from oracles import P, assert_promise, close, correlated, documents, equal
from sklearn.exceptions import NotFittedError

from dimred_gpu import PCA, DataError, ParameterError
from dimred_gpu._data import matrix


def reference(*arguments, **options):
    return sklearn.decomposition.PCA(*arguments, svd_solver="full", **options)


@pytest.mark.parametrize("k", [None, 0, 3, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_same_as_scikit_learn(backend, k, whiten):
    X = correlated(300, 4, mean=3) @ np.random.default_rng(0).standard_normal((4, 9)) + 0.05 * correlated(300, 9, 1, 0)
    ours, theirs = PCA(k, whiten=whiten).fit(backend.array(X)), reference(k, whiten=whiten).fit(X)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_", "mean_"):
        assert backend.owns(getattr(ours, name))
        close(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-9)
    assert (ours.n_components_, ours.n_samples_) == (theirs.n_components_, 300)
    close(ours.noise_variance_, theirs.noise_variance_)
    output = ours.transform(backend.array(X))
    assert backend.owns(output)
    close(output, theirs.transform(X), rtol=1e-7, atol=1e-8)
    if k != 0:
        close(ours.inverse_transform(output), theirs.inverse_transform(theirs.transform(X)))
        unwhitened = reference(k).fit(X)  # whitening spoils scikit-learn's likelihood
        close(ours.get_covariance(), unwhitened.get_covariance())
        close(ours.get_precision(), unwhitened.get_precision(), rtol=1e-7)
        close(ours.score_samples(backend.array(X)), unwhitened.score_samples(X), rtol=1e-8)
        close(ours.score(backend.array(X)), unwhitened.score(X))


@pytest.mark.parametrize("seed", range(10))
def test_mle_agrees_with_scikit_learn(seed):
    X = correlated(40 + 30 * seed, 5 + seed, seed, decay=0.2 * seed)
    assert PCA("mle").fit(X).n_components_ == reference("mle").fit(X).n_components_


def test_likelihood_of_standardised_sparse_data(sparse_backend):
    X = documents(200, 12)[0]
    model = PCA(4, standardize=True).fit(sparse_backend.sparse(X))
    close(np.trace(host(model.get_covariance()) / host(model.var_)), np.count_nonzero(host(model.var_)))
    expected = scipy.stats.multivariate_normal(X.mean(axis=0), host(model.get_covariance())).logpdf(X.toarray())
    close(model.score_samples(sparse_backend.sparse(X)), expected)


def test_singular_likelihood_is_refused():
    with pytest.raises(DataError, match="singular"):
        PCA().fit(P[:, [0, 1, 0]]).score(P[:, [0, 1, 0]])


def test_knee(backend):
    deviations = np.sqrt([100, 60, 30, 3, 2.5, 2, 1.5, 1])
    X = np.vstack([np.diag(deviations), -np.diag(deviations)])
    assert PCA("knee").fit(backend.array(X)).n_components_ == 4
    assert PCA("knee").fit(backend.array(np.pad(X, ((0, 0), (0, 50))))).n_components_ == 4


@pytest.mark.parametrize(
    ("given", "returned"),
    [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), (">f4", "f4"), ("g", "f8"), ("?", "f8"), ("u1", "f8"), ("i8", "f8")],
)
def test_dtypes(given, returned):
    X = np.random.default_rng(0).integers(0, 2 if given == "?" else 200, (9000, 30)).astype(given)
    model = PCA(3).fit(X)
    assert model.components_.dtype == model.transform(X).dtype == returned
    assert model.mean_.dtype == model.explained_variance_.dtype == np.float64
    assert_promise(model, X.astype(returned))


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        lambda X: np.repeat(X, 2, axis=1)[::-1, ::2][::-1],
        lambda X: X.astype(object),
        np.ma.masked_invalid,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "int8", 1: "Int64", 2: "Float32", 3: object}),
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        lambda X: pd.DataFrame(X).astype("double[pyarrow]"),
        lambda X: pl.DataFrame(X).cast({"column_0": pl.Int16, "column_1": pl.Decimal(9, 2)}),
        *(getattr(scipy.sparse, f"{name}_matrix") for name in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")),
    ],
)
@pytest.mark.parametrize("at_once", [0, 2**23])
def test_every_form_of_input(form, at_once, monkeypatch):
    monkeypatch.setattr(matrix, "_CONVERT_AT_ONCE", at_once)
    X = np.random.default_rng(0).integers(0, 9, (40, 5)).astype(float)
    for solver in ("auto", "gram_eigh"):
        output = PCA(2, svd_solver=solver).fit_transform(form(X))
        assert isinstance(output, np.ndarray)
        close(output, reference(2).fit_transform(X))


def test_transform_returns_the_kind_that_it_is_given(backend, gpu):
    for fitted_on, given in [(backend, gpu), (gpu, backend)]:
        output = PCA().fit(fitted_on.array(P)).transform(given.array(P))
        assert given.owns(output)
        close(output, P)


def test_tensors_that_track_gradients_or_are_bfloat16():
    torch = pytest.importorskip("torch")
    for X in (torch.tensor(P, dtype=torch.float32, requires_grad=True), torch.tensor(P, dtype=torch.bfloat16)):
        output = PCA().fit_transform(X)
        assert output.dtype == torch.float32
        close(output, P)


def test_out(backend):
    out = backend.array(np.zeros((4, 1), np.float32))
    assert PCA(1).fit(P).transform(backend.array(P), out=out) is out
    close(out, P[:, :1])


def test_set_output():
    frame = pd.DataFrame(P, columns=["a", "b"], index=list("wxyz"))
    output = PCA().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(output, frame.set_axis(["pca0", "pca1"], axis=1))


@pytest.mark.parametrize("shape", [(300, 8), (12, 300)])
def test_a_model_goes_on_after_fit_and_merge_changes_only_itself(backend, shape):
    X = correlated(*shape)
    first, second = (PCA(3).fit(backend.array(half)) for half in np.split(X, 2))
    before = host(second.explained_variance_).copy()
    assert copy.deepcopy(first).merge(second).n_samples_ == len(X)
    assert_promise(PCA(3).merge(first).merge(second), X)
    assert_promise(first.partial_fit(backend.array(np.split(X, 2)[1])), X)
    equal(second.explained_variance_, before)


def test_models_that_cannot_go_on_say_why():
    X = correlated(50, 8)
    with pytest.raises(ParameterError, match="never built the covariance"):
        PCA(2, svd_solver="randomized").fit(X).partial_fit(X)
    with pytest.raises(ParameterError, match="covariance matrix of 300,000 columns"):
        PCA(2).partial_fit(scipy.sparse.eye_array(4, 300_000))
    with pytest.raises(DataError, match="differ in their columns"):
        PCA().fit(X).merge(PCA().fit(X[:, :3]))
    with pytest.raises(NotFittedError):
        PCA().fit(X).merge(PCA())
    with pytest.raises(DataError, match="Only 1 sample"):
        PCA().partial_fit(X[:1]).transform(X)


def test_pickles_hold_no_gpu_arrays(gpu):
    for model in (PCA().fit(gpu.array(P)), PCA().partial_fit(gpu.array(P))):
        stored = pickle.dumps(model)
        assert b"cupy" not in stored
        close(pickle.loads(stored).partial_fit(P).explained_variance_, [16 / 7, 4 / 7])
        assert gpu.owns(model.components_)


def test_progress_goes_to_standard_error(capsys):
    PCA(verbose=True).fit(P)
    shown = capsys.readouterr()
    assert not shown.out
    assert "rows" in shown.err


def test_options_set_after_fit_do_not_undo_the_scaling():
    model = PCA(standardize=True).fit(P)
    expected = model.transform(P)
    equal(model.set_params(standardize=False).transform(P), expected)


def test_columns_in_another_order():
    frame = pd.DataFrame(correlated(20, 3))
    model = PCA().set_output(transform="pandas").fit(frame)
    for method, data in [(model.transform, frame), (model.inverse_transform, model.transform(frame))]:
        close(method(data.iloc[:, ::-1]), method(data))
    named = frame.set_axis(list("abc"), axis=1)
    assert_promise(PCA().fit(named[:9]).merge(PCA().fit(named[9:][list("cab")])), frame.to_numpy())


def test_frames_from_any_backend(backend):
    output = PCA().set_output(transform="polars").fit_transform(backend.array(P))
    close(output.to_numpy(), P)


def test_noise_variance_counts_weights_as_rows():
    X = correlated(4, 6)
    close(PCA(2).fit(X, sample_weight=[2] * 4).noise_variance_, reference(2).fit(np.vstack([X, X])).noise_variance_)


def test_a_model_that_cannot_be_solved_yet_can_be_inspected():
    model = PCA().partial_fit(P[:1])
    assert not hasattr(model, "components_")
    assert "PCA" in model._repr_html_()
    with pytest.raises(DataError, match="Only 1 sample"):
        _ = model.loadings_
