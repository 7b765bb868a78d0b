"""JAX arrays, and the 16-bit floats of every library."""

import pickle

import numpy as np
import pytest
from backends import CUPY, host
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_promise, correlated

from dimred_gpu import PCA, DataError, FeatureSelector, ParameterError, PCRegression, PLSRegression, information_gain


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.mark.parametrize("solver", ["auto", "full", "lanczos"])
def test_a_jax_array_far_from_zero(jax, solver):
    values = correlated(3000, 40, mean=10_000, dtype=np.float32)
    X = jax.numpy.asarray(values)
    model = PCA(5, svd_solver=solver).fit(X)
    assert_promise(model, values)
    centred = values - values.mean(axis=0, dtype=float)
    for fitted in (model, pickle.loads(pickle.dumps(model))):
        reduced = fitted.transform(X)
        assert isinstance(reduced, jax.Array)
        assert_allclose(reduced, centred @ host(model.components_).T, atol=1e-4)
    assert isinstance(model.components_, jax.Array)
    assert isinstance(model.inverse_transform(reduced), jax.Array)


@pytest.mark.parametrize("x64", [False, True])
def test_jax_rounds_no_mean_and_no_target_that_is_far_from_zero(jax, x64):
    values = correlated(200, 4, mean=1000, dtype=np.float32)
    y = 1e9 + values.astype(float) @ [1, 2, 3, 4]
    with jax.enable_x64(x64):
        X = jax.numpy.asarray(values)
        mean, predicted = PCA().fit(X).mean_, PCRegression(4).fit(X, y).predict(X)
    for result, expected in [(mean, values.mean(axis=0, dtype=float)), (predicted, y)]:
        assert isinstance(result, jax.Array if x64 else np.ndarray)
        assert_allclose(host(result), expected, rtol=1e-13)


def test_results_for_rows_are_jax_arrays_in_its_default_mode(jax):
    values = np.random.default_rng(0).poisson(3, (200, 5)).astype(np.int32)
    X, y = jax.numpy.asarray(values), values @ [1.5, 2, 3, 4, 5]
    pca = PCA(2).fit(X)
    regressions = [kind(5).fit(X, jax.numpy.asarray(y)).predict for kind in (PCRegression, PLSRegression)]
    for method in (pca.transform, pca.score_samples, pca.hotelling_t2, pca.q_residuals, *regressions):
        assert isinstance(method(X), jax.Array)
        assert_allclose(method(X), y if method in regressions else method(values), rtol=1e-6, atol=1e-6)


def test_selection_with_jax_labels_and_weights(jax):
    rng = np.random.default_rng(0)
    values, y, weights = rng.poisson(0.5, (300, 20)), rng.integers(0, 3, 300), rng.integers(1, 4, 300)
    X, *others = map(jax.numpy.asarray, (values, y, weights))
    model = FeatureSelector(k=5).fit(X, others[0], sample_weight=others[1])
    expected = FeatureSelector(k=5).fit(values, y, sample_weight=weights)
    assert_array_equal(host(model.scores_), expected.scores_)
    assert_array_equal(host(information_gain(X, others[0])), information_gain(values, y))
    assert isinstance(model.transform(X), jax.Array)
    assert_array_equal(model.transform(X), expected.transform(values))


def test_what_jax_cannot_do_is_refused(jax):
    X = jax.numpy.asarray(correlated(20, 3, dtype=np.float32))
    model = PCA(2).fit(X)
    with pytest.raises(ParameterError, match="out"):
        model.transform(X, out=jax.numpy.zeros((20, 2)))
    with pytest.raises(DataError, match="outside jit"):
        jax.jit(model.transform)(X)


def short_floats(library, dtype, values):
    if library == "torch":
        torch = pytest.importorskip("torch")
        return torch.from_numpy(values).to(getattr(torch, dtype))
    array = values.astype(getattr(pytest.importorskip("ml_dtypes") if dtype == "bfloat16" else np, dtype))
    if library == "jax":
        return pytest.importorskip("jax").numpy.asarray(array)
    if library == "numpy":
        return array
    if CUPY.or_skip().emulated and dtype == "bfloat16":
        pytest.skip("the stand-in for CuPy has no bfloat16")
    return CUPY.array(array)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("library", ["numpy", "torch", "jax", str(CUPY)])
def test_16_bit_floats(library, dtype):
    values = np.clip(np.round(20 * correlated(400, 6)), -250, 250).astype(np.float32) / 4  # exact in both types
    values[values < 0] = 0
    X = short_floats(library, dtype, values)
    model = PCA(3).fit(X)
    assert_promise(model, values)
    reduced = model.transform(X)
    assert (type(reduced), host(reduced).dtype) == (type(X), np.float32)
    assert_allclose(host(reduced), (values - values.mean(axis=0)) @ host(model.components_).T, atol=1e-4)
    selector = FeatureSelector(k=2, threshold=0).fit(X, np.arange(400) % 2)
    assert_array_equal(host(selector.counts_), [np.count_nonzero(values[start::2], axis=0) for start in (0, 1)])
    selected = selector.transform(X)
    assert (type(selected), selected.dtype) == (type(X), X.dtype)
    selected = selected.float() if library == "torch" else selected
    assert_array_equal(host(selected).astype(np.float32), values[:, host(selector.get_support())])
