"""Measurements, numeric targets and F scores."""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from backends import host
from oracles import close, documents, equal
from sklearn import feature_selection
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dimred_gpu as dg
from dimred_gpu import DataError, FeatureSelector, ParameterError


def forms(backend):
    return [backend.array, backend.sparse] if backend.has_sparse else [backend.array]


def table(rows=200, seed=0, levels=None):
    """Columns of several signs and scales, some mostly zero, and then a dummy; classes; and a numeric target."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 6))
    target = X @ [2, 1, 0.5, 1, 1, 0] + random.standard_normal(rows)
    X = X if levels is None else np.round(X.clip(-2, 2) * levels / 4) / 4
    X = np.column_stack([X[:, 0], X[:, 1] + 1e3, X[:, 2] - 50, X[:, 3].clip(0), X[:, 4].clip(None, 0), X[:, 5] > 0])
    return X, np.digitize(target, [-1, 1.5]), target + 1e4


def stumps(X, y, weights=None, numeric=False):
    """The fall in impurity at the root of a tree, for each column."""
    kind = DecisionTreeRegressor if numeric else partial(DecisionTreeClassifier, criterion="entropy")
    trees = [kind(max_depth=1).fit(column[:, None], y - y.min(), weights).tree_ for column in X.T]
    return np.array([tree.compute_feature_importances(normalize=False)[0] for tree in trees])


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_few_values_are_split_exactly_as_by_a_tree(backend, numeric, weighted):
    X, classes, target = table(levels=30)
    y, weights = target if numeric else classes, np.arange(200) % 4 * 0.7 if weighted else None
    for form in forms(backend):
        model = FeatureSelector("variance_reduction" if numeric else "impurity").fit(form(X), y, weights)
        close(model.scores_, stumps(X, y, weights, numeric))
        close(model.scores_, stumps(host(model.thresholds_) < X, y, weights, numeric))
        assert backend.owns(model.thresholds_)
    if numeric:
        close(host(model.impurity_) + host(model.scores_), np.full(6, np.cov(y, aweights=weights, bias=True)))


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_values_are_split_nearly_as_by_a_tree(monkeypatch, order):
    monkeypatch.setattr("dimred_gpu._backend.cpu.compiled._WORTH_LOADING", 0)
    X, y, _ = table(20_000)
    X, y = np.asarray(X[np.argsort(X[:, 0])], order=order), y[np.argsort(X[:, 0])]
    model = FeatureSelector().fit(X, y)
    close(model.scores_, stumps(X, y), rtol=0.01, atol=1e-3)
    equal(model.counts_, [(X[y == label] > model.thresholds_).sum(axis=0) for label in range(3)])
    equal(FeatureSelector(max_memory="200KB").fit(X, y).thresholds_, model.thresholds_)
    equal(FeatureSelector().fit(scipy.sparse.csc_array(X), y).thresholds_, model.thresholds_)


def test_a_column_that_is_mostly_zero_is_split_among_its_other_values():
    random = np.random.default_rng(0)
    gains = random.lognormal(8, 1, 4000).round() * (random.random(4000) < 0.03)
    y = gains > np.median(gains[gains > 0])
    assert dg.information_gain(gains[:, None], y)[0] > 0.85 * stumps(gains[:, None], y * 1)[0]


def test_repeated_entries_are_added_before_splitting(sparse_backend):
    X = scipy.sparse.csr_array(([-1.5, 4, 2.5, 2, -2, 0], [0] * 6, [0, 2, 3, 5, 6]), shape=(4, 1))
    equal(FeatureSelector().fit(sparse_backend.sparse(X), [1, 1, 0, 0]).counts_, [[0], [2]])


def test_words_score_by_presence_beside_measurements(backend):
    words, y = documents(300, 80, length=30)
    words = np.column_stack([words.toarray(), 1 + 9 * y])  # a word that every document has
    measured = np.column_stack([1990 + y, y / 2 - 1])
    for form in forms(backend):
        model = FeatureSelector().fit(form(np.column_stack([words, measured])), y)
        close(model.scores_, [*stumps(words > 0, y), *stumps(measured, y)])
    assert dg.information_gain(words, y, threshold="best")[-1] > 0.9
    equal(dg.information_gain(measured[:, :1], y, threshold="nonzero"), [0])


def test_weights_of_words_score_by_presence_and_pixels_do_not():
    words, y = documents(400, 2000)
    equal(dg.information_gain(normalize(words), y), dg.information_gain(words, y))
    assert dg.information_gain(scipy.sparse.hstack([normalize(words), (y[:, None] + 1) / 9]), y)[-1] > 0.9
    X, y = load_digits(return_X_y=True)
    common = (X > 0).mean(axis=0) > 0.5
    close(dg.information_gain(X, y)[common], stumps(X[:, common], y))


def test_a_small_vocabulary_scores_by_presence_and_genes_do_not():
    random, y = np.random.default_rng(0), np.arange(200) % 2
    words = random.geometric(0.1, (200, 150)) * (random.random((200, 150)) < np.linspace(0.05, 0.7, 150))
    close(dg.information_gain(words, y), stumps(words > 0, y))
    genes = np.column_stack([words, random.poisson(90, (200, 30)), 5 + 500 * y])
    close(dg.information_gain(genes, y)[-1], 1)


def test_splits_follow_class_weights_and_several_labels():
    X, y, _ = table(levels=30)
    model = FeatureSelector(class_weight={0: 5}).fit(X, y)
    close(model.scores_, stumps(X, y, np.where(y == 0, 5, 1)))
    with pytest.raises(ParameterError, match="Call fit"):
        model.reselect(class_weight=None)
    labels = y[:, None] == np.arange(3)
    close(dg.information_gain(X, labels), np.max([stumps(X, label * 1) for label in labels.T], axis=0))


@pytest.mark.parametrize("criterion", ["impurity", "variance_reduction", "f_classif", "f_regression"])
def test_batches_give_one_fit_or_are_refused(backend, criterion):
    X, classes, target = table()
    y = classes if criterion in ("impurity", "f_classif") else target
    whole, model = FeatureSelector(criterion).fit(X, y), FeatureSelector(criterion)
    if not criterion.startswith("f_"):
        equal(model.partial_fit(backend.array(X), y).thresholds_, whole.thresholds_)
        for more in (lambda: model.partial_fit(backend.array(X[:1]), y[:1]), lambda: model.merge(whole)):
            with pytest.raises(ParameterError, match="all the rows at once"):
                more()
        model = FeatureSelector(criterion, threshold=whole.thresholds_)
    for rows in np.split(np.argsort(y), [1, 3, 120]):
        model.partial_fit(backend.array(X[rows]), y[rows])
    close(model.scores_, whole.scores_)


def test_a_few_rows_that_may_be_words_are_refused_only_when_read():
    model = FeatureSelector().partial_fit([[2], [3]], [0, 1]).partial_fit([[4]], [1])
    with pytest.raises(ParameterError, match="all the rows at once"):
        model.transform([[1]])
    equal(model.partial_fit([[0]] * 4, [0] * 4).counts_, [[1], [2]])


@pytest.mark.parametrize("name", ["f_classif", "f_regression"])
def test_f_scores_equal_scikit_learns(backend, name):
    X, classes, target = table()
    y, weights = classes if name == "f_classif" else target, np.arange(200) % 3
    for form, rows in itertools.product(forms(backend), [None, np.repeat(np.arange(200), weights)]):
        expected = getattr(feature_selection, name)(*((X, y) if rows is None else (X[rows], y[rows])))
        found = getattr(dg, name)(form(X), y, sample_weight=None if rows is None else weights)
        close(found[0], expected[0], rtol=1e-6)
        close(found[1], expected[1], rtol=1e-5)


def test_f_scores_of_far_constant_and_perfect_columns(backend):
    y = np.arange(90) % 3
    noisy = np.round(np.random.default_rng(0).standard_normal(90) * 8) + y
    X = backend.array(np.column_stack([noisy, noisy + 1e14, np.full(90, 0.1), y * 0.1]))
    for function in (dg.f_classif, dg.f_regression):
        scores, p_values = map(host, function(X, y))
        close(scores[:3], [*getattr(feature_selection, function.__name__)(noisy[:, None], y)[0].repeat(2), 0])
        assert 1e14 < scores[3] < np.inf
        close(p_values[2:], [1, 0])
    against_rest = [feature_selection.f_classif(noisy[:, None], y == label)[0][0] for label in range(3)]
    close(FeatureSelector("f_classif", per_class="max").fit(X, y).class_scores_[:, 1], against_rest)


@pytest.mark.parametrize("kind", [int, float, str])
def test_a_numeric_target_is_never_taken_for_classes(kind):
    X, _, target = table()
    with pytest.raises(DataError, match="variance_reduction"):
        FeatureSelector().fit(X, (1000 * target).astype(int).astype(kind))
    with pytest.raises(DataError, match="variance_reduction"):
        FeatureSelector().fit(X, target)


def test_options_that_do_not_suit_the_criterion():
    X, y, target = table()
    for options in ({"per_class": "max"}, {"class_weight": "balanced"}, {"criterion": "f_regression", "threshold": 0}):
        with pytest.raises(ParameterError, match=list(options)[-1]):
            FeatureSelector(**{"criterion": "variance_reduction"} | options).fit(X, target)
    with pytest.raises(DataError, match="only one value"):
        dg.variance_reduction(X, np.full(200, 0.1))
    with pytest.raises(ParameterError, match="another kind"):
        FeatureSelector().fit(X, y).reselect(criterion="f_classif")
    with pytest.raises(ParameterError, match="another kind"):
        FeatureSelector("f_regression").fit(X, y).merge(FeatureSelector("f_classif").fit(X, y))


@pytest.mark.parametrize("criterion", ["variance_reduction", "f_regression"])
def test_cross_validated_k_for_a_numeric_target(backend, criterion):
    (X, _, y), groups = table(), np.arange(200) // 8
    model = FeatureSelector(criterion, k="cv", cv=3).fit(forms(backend)[-1](X), y, groups=groups)
    for scores, (train, test) in zip(host(model.cv_scores_), GroupKFold(3).split(X, y, groups), strict=True):
        for score, k in zip(scores, host(model.cv_k_), strict=True):
            ridge = make_pipeline(FeatureSelector(criterion, k=k), StandardScaler(), Ridge()).fit(X[train], y[train])
            close(score, 1 - np.mean((ridge.predict(X[test]) - y[test]) ** 2) / y.var(), rtol=1e-7)


@pytest.mark.parametrize("criterion", ["impurity", "f_classif"])
def test_cross_validated_k_for_measurements(backend, criterion):
    X, y = load_wine(return_X_y=True)
    model = FeatureSelector(criterion, k="cv", cv=3).fit(backend.array(X), y)
    for scores, (train, test) in zip(host(model.cv_scores_), StratifiedKFold(3).split(X, y), strict=True):
        for score, k in zip(scores, host(model.cv_k_), strict=True):
            lda = make_pipeline(FeatureSelector(criterion, k=k), LinearDiscriminantAnalysis()).fit(X[train], y[train])
            assert score == pytest.approx(lda.score(X[test], y[test]), abs=0.02)  # ours has a slight ridge


@pytest.mark.parametrize("statistics", [None, True, False])
@pytest.mark.parametrize("criterion", [dg.information_gain, "variance_reduction", "f_classif", "f_regression"])
def test_saving(tmp_path, criterion, statistics):
    X, y, _ = table()
    model = FeatureSelector(criterion, k=3).fit(X, y)
    dg.save(model, tmp_path / "model", statistics)
    loaded, kept = dg.load(tmp_path / "model"), model.get_support()
    equal(loaded.transform(X), X[:, kept])
    equal(getattr(loaded, "thresholds_", kept)[kept], getattr(model, "thresholds_", kept)[kept])
    if statistics:
        close(loaded.reselect(k=2).scores_, model.scores_)


def test_the_price_of_a_car(data_dir):
    import pandas as pd

    cars = pd.read_csv(data_dir / "cars" / "cars2.csv", na_values="?").drop(columns="normalized-losses").dropna()
    X = pd.get_dummies(cars.drop(columns="price"), dtype=float)
    model = FeatureSelector("variance_reduction").fit(X, cars["price"])
    assert set(model.top_features(3)) == {"engine-size", "horsepower", "curb-weight"}
    close(dg.variance_reduction(scipy.sparse.csr_array(X), cars["price"]), model.scores_)
    with pytest.raises(DataError, match="not classes"):
        FeatureSelector().fit(X, cars["price"])
