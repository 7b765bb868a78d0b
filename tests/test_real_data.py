"""Published answers on public data."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from backends import host
from oracles import close, equal
from sklearn.model_selection import LeaveOneOut
from sklearn.naive_bayes import MultinomialNB

from dimred_gpu import PCA, FeatureSelector, PCRegression

CAR_COLUMNS = "wheel-base length width height curb-weight bore stroke compression-ratio horsepower peak-rpm city-mpg"


@pytest.fixture(scope="module")
def cars(data_dir):
    columns = [*CAR_COLUMNS.split(), "highway-mpg", "price"]
    table = pd.read_csv(data_dir / "cars/cars2.csv", na_values="?")[columns].dropna().to_numpy()
    return table[:, :-1], table[:, -1]


@pytest.fixture(scope="module")
def newsgroups(data_dir):
    paths = [data_dir / "newsgroups" / name for name in ("train.npz", "test.npz")]
    words = np.array((data_dir / "newsgroups/vocabulary.txt").read_text().split())
    return *((scipy.sparse.load_npz(path), np.load(path)["labels"]) for path in paths), words


def held_out_error(model, backend, X, y):
    predicted = model.fit(backend.array(X[:150]), y[:150]).predict(backend.array(X[150:]))
    return np.mean((host(predicted) - y[150:]) ** 2)


def test_cars_as_published(backend, cars):
    X, y = cars
    pca = PCA(3).fit(backend.array(X))
    close(pca.explained_variance_, [321922.8645, 173884.2151, 461.2364], atol=1e-4)
    close(held_out_error(PCRegression(None), backend, X, y), 14025991.431)
    close(held_out_error(PCRegression(None), backend, host(pca.transform(X))[:, :2], y), 10636449.4596)


@pytest.mark.parametrize(
    ("standardize", "rule", "k", "error"),
    [
        (False, "best", 6, 16325322.73),
        (False, "one_se", 3, 12380237.37),
        (True, "best", 10, 13947388.29),
        (True, "one_se", 5, 11592213.44),
    ],
)
def test_cars_without_a_leak(backend, cars, standardize, rule, k, error):
    model = PCRegression(standardize=standardize, rule=rule)
    close(held_out_error(model, backend, *cars), error)
    assert model.n_components_ == k


def test_us_arrests_matches_r(backend, data_dir):
    X = pd.read_csv(data_dir / "tables/USArrests.csv", index_col=0).to_numpy()
    model = PCA(standardize=True).fit(backend.array(X))
    close(host(model.explained_variance_) ** 0.5, [1.5748783, 0.9948694, 0.5971291, 0.4164494], atol=1e-7)
    close(host(model.components_)[0], [0.5358995, 0.5831836, 0.2781909, 0.5434321], atol=1e-7)


@pytest.mark.parametrize(("standardize", "rtol"), [(True, 1e-9), (False, 1e-7)])
def test_longley_matches_nist(backend, data_dir, standardize, rtol):
    table = pd.read_csv(data_dir / "tables/longley.csv").to_numpy()
    model = PCRegression(6, standardize=standardize).fit(backend.array(table[:, 2:]), table[:, 1])
    certified = [15.0618722713733, -0.035819179292591, -2.02022980381683, -1.03322686717359, -0.0511041056535807]
    close(model.coef_, [*certified, 1829.15146461355], rtol=rtol)
    close(model.intercept_, -3482258.63459582, rtol=rtol)


def test_gasoline(backend, data_dir):
    table = pd.read_csv(data_dir / "tables/gasoline.csv")
    X, y = backend.array(table.drop(columns="octane").to_numpy()), table["octane"]
    close([PCRegression(k).fit(X, y).score(X, y) for k in (2, 4)], [0.1962, 0.9769], atol=5e-5)
    errors = host(PCRegression(cv=LeaveOneOut(), max_components=5).fit(X, y).cv_errors_)
    close(errors.mean(axis=0) ** 0.5, [1.4470, 1.4744, 1.2549, 0.2501, 0.2503], atol=5e-5)


@pytest.mark.parametrize(
    ("criterion", "attribute", "best", "cuts"),
    [
        (
            "impurity",
            "impurity_",
            {"god": 4.168960, "windows": 4.172787, "dod": 4.195509, "government": 4.198526},
            {1600: (1600, 0.712), 3200: (3200, 0.740), "knee": (2099, 0.724), 0.8: (20348, 0.788)},
        ),
        (
            "posterior_variance",
            "scores_",
            {"encryption": 0.038390, "bike": 0.037166, "athos": 0.036804, "hockey": 0.036510},
            {1600: (1600, 0.724), 3200: (3200, 0.762), "knee": (3378, 0.764), 0.8: (16920, 0.800)},
        ),
    ],
)
def test_newsgroups(sparse_backend, newsgroups, criterion, attribute, best, cuts):
    (X, y), (X_test, y_test), words = newsgroups
    model = FeatureSelector(criterion).fit(sparse_backend.sparse(X), y)
    order = host(model.order_)
    assert words[order[:4]].tolist() == list(best)
    close(host(getattr(model, attribute))[order[:4]], list(best.values()), atol=1e-6)

    padded = scipy.sparse.hstack([X, scipy.sparse.csr_array((X.shape[0], 30_000))], format="csr")
    renamed = FeatureSelector(criterion).fit(sparse_backend.sparse(padded), 100 - y.astype(int))
    equal(host(renamed.order_)[: len(order)], order)
    for k, (kept, accuracy) in cuts.items():
        selector = model.reselect(k=k)
        assert selector.k_ == renamed.reselect(k=k).k_ == kept
        classifier = MultinomialNB().fit(selector.transform(X), y)
        close(classifier.score(selector.transform(X_test), y_test), accuracy, atol=5e-4)
