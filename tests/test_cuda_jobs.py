"""The two published jobs from CuPy arrays, with the published answers and the CPU's."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from backends import host
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import MultinomialNB

from dimred_gpu import PCA, FeatureSelector, PCRegression

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name):
    return runpy.run_path(EXAMPLES / f"{name}.py")


@pytest.fixture(scope="module")
def cars(data_dir):
    return example("cars")["load"](data_dir / "cars" / "cars2.csv")


@pytest.fixture(scope="module")
def newsgroups(data_dir):
    return example("newsgroups")["load"](data_dir / "newsgroups")


def test_the_variances_of_the_cars(gpu, cars):
    model = PCA().fit(gpu.array(cars[0]))
    assert model.device_ == "cuda:0"
    assert_allclose(host(model.explained_variance_)[:3], [321922.8645, 173884.2151, 461.2364], rtol=0, atol=6e-5)
    assert_allclose(host(model.transform(gpu.array(cars[0]))), PCA().fit_transform(cars[0]), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "k", "error"),
    [
        ({}, 6, 16325322.73),
        ({"rule": "one_se"}, 3, 12380237.37),
        ({"standardize": True}, 10, 13947388.29),
        ({"standardize": True, "rule": "one_se"}, 5, 11592213.44),
    ],
)
def test_the_prices_of_the_cars(gpu, cars, options, k, error):
    X, y = cars
    model = PCRegression(**options).fit(gpu.array(X[:150]), gpu.array(y[:150]))
    predicted = model.predict(gpu.array(X[150:]))
    assert (model.device_, model.n_components_, gpu.owns(predicted)) == ("cuda:0", k, True)
    assert np.mean((host(predicted) - y[150:]) ** 2) == pytest.approx(error, abs=0.02)
    assert_allclose(host(model.cv_errors_), PCRegression(**options).fit(X[:150], y[:150]).cv_errors_, rtol=1e-8)


@pytest.mark.parametrize(
    ("criterion", "best", "knee", "accuracy"),
    [
        ("impurity", ["god", "windows", "dod", "government"], 2099, 0.724),
        ("posterior_variance", ["encryption", "bike", "athos", "hockey"], 3378, 0.764),
    ],
)
def test_the_words_of_the_newsgroups(gpu, newsgroups, criterion, best, knee, accuracy):
    words, X, y, X_test, y_test = newsgroups
    model = FeatureSelector(criterion, k="knee").fit(gpu.sparse(X), gpu.array(y))
    assert (model.device_, model.k_, list(words[host(model.order_)[:4]])) == ("cuda:0", knee, best)
    assert_array_equal(host(model.order_), FeatureSelector(criterion, k="knee").fit(X, y).order_)
    train, test = (model.transform(gpu.sparse(posts)).get() for posts in (X, X_test))
    assert MultinomialNB().fit(train, y).score(test, y_test) == pytest.approx(accuracy, abs=5e-4)


def test_the_cross_validated_cut_of_the_newsgroups(gpu, newsgroups):
    X, y = newsgroups.X[::8, :3000], newsgroups.y[::8]
    model, expected = FeatureSelector(k="cv").fit(gpu.sparse(X), gpu.array(y)), FeatureSelector(k="cv").fit(X, y)
    assert_array_equal(host(model.get_support()), expected.get_support())
