import contextlib
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from backends import host
from oracles import close, documents, equal
from sklearn.feature_selection import SelectKBest, chi2, f_classif, f_regression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import dimred_gpu as dg
from dimred_gpu import DataError, FeatureSelector, Notice, ParameterError

Y = ["a", "a", "b", "b"]
WORDS = np.array([[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 0]])  # gains 0, 1 and 0.311


def with_scores(backend, scores, **options):
    X = backend.array(np.ones((4, len(scores)), bool))
    return FeatureSelector(lambda counts, sizes: np.array(scores, float), **options).fit(X, Y)


def test_ties_go_to_the_lower_column(backend):
    assert with_scores(backend, [1, 1, 5, 1], k=2).get_support(indices=True).tolist() == [0, 2]
    equal(with_scores(backend, [0.3, 0.1 + 0.2, 0.3 + 1e-9]).order_, [2, 0, 1])


@pytest.mark.parametrize("criterion", ["impurity", "chi_square", "gain_ratio", "bi_normal_separation"])
def test_mirrored_counts_tie(backend, criterion):
    counts = [(1, 5, 2), (5, 2, 1), (2, 1, 5), (1, 2, 5), (5, 1, 2)]
    X = np.array([np.concatenate([np.arange(9) < count for count in word]) for word in counts]).T
    equal(FeatureSelector(criterion).fit(backend.array(X), np.repeat([0, 1, 2], 9)).order_, range(5))


@pytest.mark.parametrize(("k", "kept"), [(0.5, 1), (0.8, 2), (0.81, 3), ("knee", 3), ("all", 6), (0, 0)])
def test_cuts(backend, k, kept):
    assert with_scores(backend, [50, 30, 8, 6, 4, 2], k=k).k_ == kept


def test_more_than_there_are_and_none(backend):
    X = backend.array(WORDS)
    with pytest.warns(Notice, match="only 3 features"):
        equal(FeatureSelector(k=10).fit_transform(X, Y), WORDS)
    assert FeatureSelector(k=0).fit_transform(X, Y).shape == (4, 0)


def test_rare_and_absent_features_rank_last(backend):
    X = backend.array(np.column_stack([np.zeros(4, int), WORDS]))
    equal(FeatureSelector("posterior_variance", alpha=0).fit(X, Y).order_, [2, 3, 1, 0])
    model = FeatureSelector(k="all", min_df=2).fit(X, Y)
    equal(model.order_, [2, 1, 3, 0])
    assert model.k_ == 2


@pytest.mark.parametrize("form", ["csr_matrix", "csc_array", "coo_array"])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8, bool])
def test_transform_keeps_dtype_and_sparsity(sparse_backend, form, dtype):
    X = sparse_backend.sparse(getattr(scipy.sparse, form)(WORDS.astype(dtype)))
    model = FeatureSelector(k=2).fit(X, Y)
    output = model.transform(X)
    assert sparse_backend.owns(output)
    assert (output.dtype, type(output).__name__[3:]) == (X.dtype, form[3:])
    equal(output, WORDS[:, 1:])
    equal(model.inverse_transform(output), WORDS * [0, 1, 1])
    equal(model.transform(X, out=np.empty((4, 2))), WORDS[:, 1:])


def test_dense_transform(backend):
    X = backend.array(WORDS, np.int16)
    model = FeatureSelector(k=2).fit(X, Y)
    assert all(backend.owns(array) for array in (model.scores_, model.order_, model.counts_, model.transform(X)))
    assert (host(model.transform(X)).dtype, host(model.counts_).dtype) == (np.int16, np.int64)
    equal(model.inverse_transform(model.transform(X)), WORDS * [0, 1, 1])


@pytest.mark.parametrize("library", [pd, pl])
def test_names(library):
    frame = library.DataFrame(dict(zip(["the", "goal", "vote"], WORDS.T, strict=True)))
    model = FeatureSelector(k=2).fit(frame, library.Series(Y))
    assert model.top_features(3).tolist() == ["goal", "vote", "the"]
    assert model.classes_.tolist() == ["a", "b"]
    assert list(model.set_output(transform=library.__name__).transform(frame).columns) == ["goal", "vote"]


@pytest.mark.parametrize("seed", range(3))
def test_any_batches_with_any_classes(backend, seed):
    random = np.random.default_rng(seed)
    X, y = documents(90, 40, classes=6, seed=seed, length=8)
    X, labels = X.toarray(), np.array(list("fedcba"))[y] if seed else y
    first, second = FeatureSelector(), FeatureSelector()
    for number, rows in enumerate(np.split(random.permutation(90), [1, 2, 10, 50])):
        (first, second)[number % 2].partial_fit(backend.array(X[rows]), labels[rows])
    merged = second.merge(first)
    equal(merged.counts_, [(X[labels == label] > 0).sum(axis=0) for label in sorted(set(labels))])
    equal(merged.order_, FeatureSelector().fit(X, labels).order_)


def test_one_class(backend):
    X = backend.array(WORDS)
    with pytest.raises(DataError, match="only one class"):
        FeatureSelector().fit(X, ["a"] * 4)
    assert FeatureSelector(k=1).partial_fit(X[:2, :], Y[:2]).partial_fit(X[2:, :], Y[2:]).top_features(1) == ["x1"]


def test_counts_past_32_bits(backend):
    model = FeatureSelector().partial_fit(backend.array(np.eye(2, dtype=bool)), [0, 1])
    for _ in range(32):
        model.merge(model)
    equal(model.counts_, 2**32 * np.eye(2))
    halves = [FeatureSelector().fit(backend.array(np.eye(2)), [0, 1], sample_weight=[1.5e9] * 2) for _ in range(2)]
    equal(halves[0].merge(halves[1]).counts_, 3e9 * np.eye(2))


def test_counts_made_with_other_thresholds_do_not_mix():
    with pytest.raises(ParameterError, match="different thresholds"):
        FeatureSelector(threshold=0).fit(WORDS, Y).merge(FeatureSelector(threshold=1).fit(2 * WORDS, Y))
    with pytest.raises(ParameterError, match="different thresholds"):
        FeatureSelector(threshold=0).fit(WORDS, Y).set_params(threshold=1).partial_fit(WORDS, Y)
    with pytest.raises(ParameterError, match="all the rows at once"):
        FeatureSelector(threshold="mean").partial_fit(WORDS, Y)


@pytest.mark.parametrize("indicator", [np.asarray, scipy.sparse.csr_array])
def test_several_labels_a_row(backend, indicator):
    y = indicator([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 0]])
    X = backend.array([[1], [1], [0], [0]])
    model = FeatureSelector(per_class="max").fit(X, y)
    close(model.class_scores_, [[1], [0], [0]])
    close(model.scores_, [1])
    close(model.impurity_, [0])
    close(FeatureSelector().partial_fit(X[:1, :], y[:1]).partial_fit(X[1:, :], y[1:]).scores_, [1])


def test_each_class_against_the_rest(backend):
    X, y = documents(200, 40, length=9)
    against_rest = np.array([dg.chi_square(X, y == label) for label in range(4)])
    model = FeatureSelector("chi_square", per_class="max").fit(backend.array(X.toarray()), y)
    close(model.scores_, against_rest.max(axis=0))
    picked = []
    for turn in range(12):
        picked.append(next(f for f in np.argsort(-against_rest[turn % 4], kind="stable") if f not in picked))
    equal(host(model.reselect(per_class="round_robin").order_)[:12], picked)


@pytest.mark.parametrize("per_class", [None, "max"])
def test_class_weights_are_sample_weights(backend, per_class):
    X, y = documents(200, 40, length=9)
    y = np.minimum(y, 2)
    for class_weight, factors in [("balanced", 200 / 3 / np.bincount(y)), ({1: 3}, np.array([1, 3, 1]))]:
        model = FeatureSelector("chi_square", class_weight=class_weight, per_class=per_class)
        expected = FeatureSelector("chi_square", per_class=per_class).fit(X, y, sample_weight=factors[y])
        close(model.fit(backend.array(X.toarray()), y).scores_, expected.scores_)
        close(model.impurity_, expected.impurity_)


def test_reselect_leaves_the_original():
    X, y = documents(200, 40)
    model = FeatureSelector(k=5).fit(X, y)
    other = model.reselect(criterion="chi_square", k=7)
    close(other.scores_, dg.chi_square(X, y))
    close(model.scores_, dg.information_gain(X, y))
    assert (model.k_, other.k_) == (5, 7)


@pytest.mark.parametrize("grouped", [False, True])
def test_cross_validated_k_equals_a_grid_search(backend, grouped):
    X, y = documents(300, 60, length=9)
    cv, extra = (GroupKFold(3), {"groups": np.arange(300) % 7}) if grouped else (4, {})
    model = FeatureSelector(k="cv", cv=cv).fit(
        (backend.sparse if backend.has_sparse else backend.array)(host(X)), y, **extra
    )

    def gain_with_our_ties(X, y):
        return dg.information_gain(X, y) - 1e-12 * np.arange(X.shape[1]) - (X.sum(axis=0) == 0)

    pipeline = make_pipeline(SelectKBest(gain_with_our_ties), MultinomialNB())
    rungs = host(model.cv_k_)
    results = GridSearchCV(pipeline, {"selectkbest__k": rungs}, cv=cv).fit(X, y, **extra).cv_results_
    expected = np.array([results[f"split{fold}_test_score"] for fold in range(3 if grouped else 4)])
    close(model.cv_scores_, expected)
    means = expected.mean(axis=0)
    error = expected[:, means.argmax()].std(ddof=1) / len(expected) ** 0.5
    assert model.k_ == rungs[means >= means.max() - error][0]
    with pytest.raises(ParameterError, match="cross-validation needs all"):
        model.partial_fit(X, y)


def test_a_frame_keeps_each_columns_dtype():
    frame = pd.DataFrame({"flag": WORDS[:, 0] > 0, "big": WORDS[:, 1] * (2**60 + 1), "real": WORDS[:, 2] / 3})
    pd.testing.assert_frame_equal(FeatureSelector(k=3).set_output(transform="pandas").fit_transform(frame, Y), frame)
    with pytest.raises(ParameterError, match="another order"):
        FeatureSelector(threshold=frame.mean()[::-1]).fit(frame, Y)


def test_the_callers_arrays_and_the_models_state_stay_apart(backend):
    threshold = backend.array(np.zeros(3))
    model = FeatureSelector(threshold=threshold).partial_fit(backend.array(WORDS), Y)
    with contextlib.suppress(ValueError):
        model.counts_[...] = 0
    equal(model.merge(FeatureSelector(threshold=0).fit(WORDS, Y)).counts_, [[2, 4, 0], [2, 0, 2]])
    assert b"cupy" not in pickle.dumps(model)
    threshold += 1
    with pytest.raises(ParameterError, match="different thresholds"):
        model.partial_fit(backend.array(WORDS), Y)


def test_score_functions_are_criteria():
    X, y = documents(200, 40)
    for function in (dg.chi_square, dg.gain_ratio, partial(dg.posterior_variance, alpha=3)):
        equal(FeatureSelector(function).fit(X, y).scores_, function(X, y))
    equal(FeatureSelector(dg.impurity).fit(X, y).scores_, dg.information_gain(X, y))
    close(FeatureSelector(f_classif).fit(X, y).scores_, f_classif(X, y)[0])
    with pytest.raises(ParameterError, match="SelectKBest"):
        FeatureSelector(chi2).fit(X, y)


def test_the_best_words_of_a_pipeline():
    texts = ["a late goal", "the goal stood", "a late vote", "the match stood"]
    pipeline = make_pipeline(dg.BagOfWords(), FeatureSelector(k=3)).fit(texts, Y)
    assert pipeline[-1].top_features(2, pipeline[:-1].get_feature_names_out()).tolist() == ["goal", "match"]
    assert pipeline.get_feature_names_out().tolist() == ["goal", "match", "vote"]


@pytest.mark.parametrize("options", [{"k": 7}, {"k": 9, "per_class": "round_robin"}, {"k": "all", "min_df": 9}])
def test_as_scikit_learn(options):
    X, y = documents(60, 300)
    model = FeatureSelector(**options).fit(X, y)
    stored = pickle.dumps(model.as_sklearn())
    assert b"dimred" not in stored
    equal(pickle.loads(stored).transform(X), model.transform(X))


def test_a_selector_for_serving_is_as_small_as_what_it_keeps(tmp_path):
    X, y = documents(2000, 4_000_000, classes=2)
    model = FeatureSelector(k=2000).fit(X, y)
    dg.save(model, tmp_path / "model", statistics=False)
    assert (tmp_path / "model").stat().st_size < 60_000
    assert (dg.load(tmp_path / "model").transform(X) != model.transform(X)).nnz == 0


def test_a_huge_index_is_refused_before_memory_is_taken(tmp_path):
    (tmp_path / "rows.svm").write_text(f"1 1:1 2:3\n0 {2**22}:1\n1 2:1\n")
    with pytest.raises(ParameterError, match="Renumber the columns"):
        FeatureSelector(max_memory="200MB").fit(dg.io.read(tmp_path / "rows.svm"))


@pytest.mark.parametrize("classes", [2, 300])
@pytest.mark.parametrize("form", ["csr", "csc", "C", "F"])
def test_compiled_passes_in_threads(monkeypatch, classes, form):
    monkeypatch.setattr("dimred_gpu._backend.cpu.compiled._WORTH_LOADING", 0)
    for name, value in {"VALUES_PER_THREAD": 1, "_WORTH_SUMMING": 0, "_CACHE_BYTES": 5000 * (form == "C")}.items():
        monkeypatch.setattr(f"dimred_gpu._backend.cpu.counting.{name}", value)
    X, y = documents(9000, 301, classes=classes)
    given, members = X.asformat(form) if form in ("csr", "csc") else X.toarray(form), np.eye(classes)[y].T
    model, counts = FeatureSelector().fit(given, y), members @ (X > 0)
    equal(model.counts_, counts)
    tables = [np.array([column, members.sum(axis=1) - column], int) for column in counts.T[:20]]
    close(model.scores_[:20], [mutual_info_score(None, None, contingency=table) / np.log(2) for table in tables])
    for _ in range(20):
        model.merge(model)
    equal(model.counts_, counts * 2**20)
    close(dg.f_classif(given, y)[0], np.nan_to_num(f_classif(X, y)[0]), rtol=1e-7)
    close(dg.f_regression(given, y)[0], f_regression(X, y * 1.0)[0], rtol=1e-7)


def test_an_unfitted_selector_takes_over_only_counts_that_its_options_would_give():
    X, y = np.array([[-0.5], [0.5], [1.5], [2.5]]), Y
    at_one = FeatureSelector(threshold=1.0).fit(X, y)
    close(FeatureSelector().merge(at_one).scores_, [1])
    with pytest.raises(ParameterError, match="another threshold"):
        FeatureSelector(threshold=2.0).merge(at_one)
    with pytest.raises(ParameterError, match="class_weight"):
        FeatureSelector(class_weight="balanced").merge(FeatureSelector().fit(X, y))
