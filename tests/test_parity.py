"""Every estimator gives NumPy's results on JAX and CuPy arrays, in those libraries, through every method it has."""

import pickle

import numpy as np
import pytest
from backends import CUPY, NumPy, host
from numpy.testing import assert_allclose, assert_array_equal
from oracles import correlated
from sklearn import clone

import dimred_gpu
from dimred_gpu import PCA, FeatureSelector, PCRegression, PLSRegression

ROW_METHODS = ["transform", "predict", "score_samples", "hotelling_t2", "q_residuals"]
MODELS = [
    PCA(3),
    PCA(0.9, standardize=True, whiten=True),
    PCA(3, center=False),
    PCA(3, normalize=True),
    PCA(3, svd_solver="lanczos"),
    PCRegression(),
    PCRegression(3, standardize=True),
    PLSRegression(),
    PLSRegression(3, standardize=True),
    FeatureSelector(k=4),
    FeatureSelector("chi_square", k=4, per_class="round_robin"),
    FeatureSelector(k="cv", cv=3),
    FeatureSelector(k=4, threshold=1.5),
    FeatureSelector("f_classif", k=4),
    FeatureSelector("f_regression", k=4),
    FeatureSelector("variance_reduction", k=4),
]


class Jax(NumPy):
    """In its 64-bit mode, where every result can be one of its arrays."""

    name = "jax"

    def array(self, values, dtype=None):
        import jax

        return jax.numpy.asarray(values, dtype)

    def owns(self, x):
        return type(x).__module__.startswith("jax")


@pytest.fixture(params=[Jax(), CUPY], ids=str)
def library(request):
    if request.param is CUPY:
        yield CUPY.or_skip()
    else:
        with pytest.importorskip("jax").enable_x64(True):
            yield request.param


def data_for(model):
    X = np.maximum(correlated(240, 12, decay=2) * 10 + 1, 0)
    y = X @ np.linspace(-1, 2, 12) + correlated(240, 1, seed=1)[:, 0]
    has_classes = getattr(model, "criterion", "f_regression") not in ("f_regression", "variance_reduction")
    return X, np.digitize(y, np.quantile(y, [0.3, 0.6])) if has_classes else y


def assert_same(found, expected, name=""):
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(host(found), expected, rtol=1e-6, atol=1e-6, err_msg=name)
    else:
        assert_array_equal(host(found), expected, err_msg=name)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_attributes_and_methods(library, model):
    values, y = data_for(model)
    X, expected = library.array(values), clone(model).fit(values, y)
    model = clone(model).fit(X, library.array(y))
    for name in [name for name in dir(expected) if name.endswith("_") and name[0] != "_"]:
        if isinstance(getattr(expected, name, None), np.ndarray | int | float):
            assert_same(getattr(model, name), getattr(expected, name), name)
    for name in [name for name in ROW_METHODS if hasattr(expected, name)]:
        result = getattr(model, name)(X)
        assert library.owns(result), name
        assert_same(result, getattr(expected, name)(values), name)
        assert_same(getattr(expected, name)(X), getattr(model, name)(values), name)
    if hasattr(model, "inverse_transform") and not getattr(model, "normalize", False):
        restored = model.inverse_transform(model.transform(X))
        assert library.owns(restored)
        assert_same(restored, expected.inverse_transform(expected.transform(values)))
    if hasattr(model, "score"):
        assert model.score(X, library.array(y)) == pytest.approx(expected.score(values, y))


@pytest.mark.parametrize("model", [model for model in MODELS if hasattr(model, "partial_fit")], ids=repr)
def test_batches_and_storage(library, model, tmp_path):
    values, y = data_for(model)
    if isinstance(model, FeatureSelector) and model.threshold is None and not model.criterion.startswith("f_"):
        model = clone(model).set_params(threshold=0.5)  # a best split needs all the rows at once
    method = "predict" if hasattr(model, "predict") else "transform"
    expected = getattr(clone(model).fit(values, y), method)(values)
    first, second = (
        clone(model).partial_fit(library.array(values[rows]), library.array(y[rows]))
        for rows in (slice(100), slice(100, None))
    )
    dimred_gpu.save(first.merge(second), tmp_path / "model.dimred")
    assert library.owns(getattr(first, method)(library.array(values)))
    for copy in (first, pickle.loads(pickle.dumps(first)), dimred_gpu.load(tmp_path / "model.dimred")):
        assert_same(getattr(copy, method)(values), expected)
