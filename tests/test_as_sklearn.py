import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from backends import host
from oracles import close, correlated
from sklearn.exceptions import NotFittedError

from dimred_gpu import PCA, PCRegression, PLSRegression
from dimred_gpu.io import read

OPTIONS = ["standardize", "whiten", "normalize", "center"]


def exported(model):
    stored = pickle.dumps(model.as_sklearn())
    assert b"dimred" not in stored
    return pickle.loads(stored)


@pytest.mark.parametrize("choice", range(16))
def test_pca_with_any_options(choice):
    X = correlated(40, 6, choice, mean=3) * [1, 2, 30, 4, 5, 0]
    model = PCA(6, **{name: bool(choice >> bit & 1) for bit, name in enumerate(OPTIONS)}).fit(X)
    for rows in (X + 1, scipy.sparse.csr_array(X)):
        close(exported(model).transform(rows), model.transform(rows), atol=1e-9)


def test_it_is_what_scikit_learn_would_have_fitted(backend):
    from sklearn.decomposition import PCA as Theirs

    X = correlated(40, 6, 0, mean=3)
    ours, theirs = exported(PCA(3).fit(backend.array(X))), Theirs(3).fit(X)
    assert type(ours) is Theirs
    for name in (name for name in vars(theirs) if name.endswith("_")):
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.score(X), theirs.score(X))


def test_float32_stays_float32_unless_a_large_mean_needs_the_digits():
    X = correlated(200, 6, 0).astype(np.float32)
    assert exported(PCA(2).fit(X)).transform(X).dtype == np.float32
    model = PCA(2).fit(X + 10_000)
    close(exported(model).transform(X + 10_000), model.transform(X + 10_000), atol=1e-5)


@pytest.mark.parametrize("kind", [PCRegression, PLSRegression])
@pytest.mark.parametrize("shape", [(40,), (40, 2)])
def test_regressions(backend, kind, shape):
    X, y = correlated(40, 6, 0, mean=3), np.random.default_rng(0).normal(5, 1, shape)
    model = kind(3, standardize=True).fit(backend.array(X), backend.array(y))
    close(exported(model).predict(X), host(model.predict(backend.array(X))))


def test_names_are_checked_and_gaps_filled(tmp_path):
    frame = pd.DataFrame(correlated(30, 3, 0, mean=2), columns=list("abc"))
    frame.iloc[4, 1] = np.nan
    frame.to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(UserWarning, match="Filled 1"):
        model = PCA(2).fit(read(tmp_path / "t.csv", missing="mean"))
    close(exported(model).transform(frame), model.transform(frame.fillna(frame.mean())))
    with pytest.raises(ValueError, match="same order"):
        exported(model).transform(frame[["b", "a", "c"]])


def test_it_shares_nothing_and_needs_a_fit():
    model = PCA(2).fit(correlated(30, 3, 0))
    assert not np.shares_memory(model.as_sklearn().explained_variance_, model.explained_variance_)
    with pytest.raises(NotFittedError):
        PCA().as_sklearn()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "model", [PCA(3, standardize=True, whiten=True, normalize=True), PCA(3, center=False), PLSRegression(2)], ids=repr
)
def test_through_onnx(model):
    import onnxruntime
    import skl2onnx

    X = correlated(100, 6, 0, mean=1).astype(np.float32)
    model.fit(X, X[:, 0] - X[:, 3])
    graph = skl2onnx.to_onnx(model.as_sklearn(), X[:1])
    (served,) = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"]).run(
        None, {"X": X}
    )
    expected = model.transform(X) if isinstance(model, PCA) else model.predict(X)[:, None]
    close(served, expected, atol=1e-4)
