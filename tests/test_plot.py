import io
import subprocess
import sys
from itertools import combinations

import dask.array
import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from matplotlib import pyplot
from matplotlib.text import Text
from sklearn import decomposition
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import dimred_gpu
from dimred_gpu import PCA, DataError, FeatureSelector, ParameterError, PCRegression, plot

matplotlib.use("Agg")
WINE, CULTIVARS = load_wine(return_X_y=True)
PIXELS, DIGITS = load_digits(return_X_y=True)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def labels(ax):
    ax.figure.savefig(io.BytesIO(), dpi=ax.figure.dpi, format="raw")
    return [text for text in ax.texts if text.get_text() and text.get_visible()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def dots(ax):
    return np.asarray(ax.collections[0].get_offsets())


def assert_same_rows(drawn, expected):
    np.testing.assert_allclose(drawn[drawn[:, 0].argsort()], expected[expected[:, 0].argsort()], atol=1e-6)


def stems(ax):
    return {int(x): height for group in ax.collections for _, (x, height) in group.get_segments()}


def test_scree_draws_the_shares_and_their_total(backend):
    shares = decomposition.PCA(16).fit(PIXELS).explained_variance_ratio_
    ax = plot.scree(PCA(6).fit(backend.array(PIXELS)))
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares)
    np.testing.assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), shares.cumsum())
    assert [bar.get_facecolor() == ax.patches[0].get_facecolor() for bar in ax.patches] == [True] * 6 + [False] * 10


def test_outliers_are_drawn_with_their_limits_and_named(backend):
    X = np.random.default_rng(0).normal(size=(50, 3)) * [9, 3, 0.1]
    expected, model = decomposition.PCA(2).fit(X), PCA(2).fit(backend.array(X))
    X[7, 2], X[20, 0] = 5, 60
    scores = expected.transform(X)
    t2, q = (scores**2 / expected.explained_variance_).sum(1), ((X - expected.inverse_transform(scores)) ** 2).sum(1)
    ax = plot.outliers(model, backend.array(X), confidence=0.9999)
    assert_same_rows(dots(ax), np.column_stack([t2, q]))
    assert ax.lines[0].get_xdata()[0] == model.hotelling_t2_limit(0.9999)
    assert ax.lines[1].get_ydata()[0] == model.q_residuals_limit(0.9999)
    assert [text.get_text() for text in labels(ax)] == ["7", "20"]
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")


def test_scree_of_many_components_is_one_outline():
    (outline,) = plot.scree(PCA().fit(PIXELS)).patches
    np.testing.assert_allclose(
        outline.get_data().values, decomposition.PCA().fit(PIXELS).explained_variance_ratio_, atol=1e-12
    )


def test_biplot_draws_the_rows_and_the_longest_loadings(backend):
    X = backend.array(WINE)
    ax = plot.biplot(PCA(4).fit(X), X, backend.array(CULTIVARS), components=(2, 1), top=3)
    reference = decomposition.PCA(4).fit(WINE)
    assert_same_rows(dots(ax), reference.transform(WINE)[:, [2, 1]])
    loadings = (reference.components_.T * reference.explained_variance_**0.5)[:, [2, 1]]
    longest = np.argsort(-np.linalg.norm(loadings, axis=1))[:3]
    assert [text.get_text() for text in labels(ax)] == [f"x{column}" for column in longest]
    stretch = np.array([text.xy for text in labels(ax)]) / loadings[longest]
    np.testing.assert_allclose(stretch, abs(stretch[0, 0]), rtol=1e-5)
    assert legend(ax) == ["0", "1", "2"]


def test_biplot_takes_sparse_rows_and_leaves_the_model_alone(sparse_backend):
    X = sparse_backend.sparse(WINE)
    pca = PCA(3, whiten=True).fit(X)
    assert_same_rows(dots(plot.biplot(pca, X)), decomposition.PCA(2, whiten=True).fit_transform(WINE))
    assert pca.transform(X).shape == (len(WINE), 3)


@pytest.mark.parametrize("kind", ["pandas", "polars", "dask", "dataset"])
def test_biplot_takes_frames_and_lazy_data(kind, tmp_path):
    X, y, pca = pd.DataFrame(WINE).add_prefix("c"), pd.Series(CULTIVARS), PCA(3)
    if kind == "dask":
        X, y = dask.array.from_array(WINE, chunks=(50, -1)), dask.array.from_array(CULTIVARS, chunks=50)
    elif kind == "dataset":
        X.assign(cultivar=y).to_csv(tmp_path / "wine.csv", index=False)
        X, y = dimred_gpu.io.read(tmp_path / "wine.csv", label="cultivar"), None
    else:
        pca.set_output(transform=kind)
    ax = plot.biplot(pca.fit(X), X, y)
    assert_same_rows(dots(ax), decomposition.PCA(2).fit_transform(WINE))
    assert legend(ax) == ["0", "1", "2"]


def test_a_class_has_the_colour_of_its_key():
    X = np.array([[0.0, 0], [1, 1], [10, 0], [11, 1], [30, 0]])
    ax = plot.biplot(PCA().fit(X), X, ["b", "b", "a", "a", "c"])
    keys = {name: key.get_color() for name, key in zip(legend(ax), ax.get_legend().legend_handles, strict=True)}
    drawn = ax.collections[0].get_facecolors()[dots(ax)[:, 0].argsort(), :3]
    np.testing.assert_allclose(drawn, [matplotlib.colors.to_rgb(keys[name]) for name in "bbaac"])


@pytest.mark.parametrize(("missing", "keys"), [(np.nan, ["1.0", "2.0", "nan"]), (None, ["1", "2", "None"])])
def test_missing_labels_are_a_class_of_their_own(missing, keys):
    assert legend(plot.biplot(PCA().fit(WINE), WINE[:4], [1, missing, 2, missing])) == keys


@pytest.mark.parametrize(
    ("model", "y"), [(PCRegression(3), CULTIVARS), (PCA(3), WINE[:, 0]), (PCA(3), WINE[:, -1].astype(int))]
)
def test_measurements_get_a_colour_bar(model, y):
    ax = plot.biplot(model.fit(WINE, y), WINE, y)
    assert ax.get_legend() is None
    assert (ax.collections[0].colorbar.vmin, ax.collections[0].colorbar.vmax) == (y.min(), y.max())


def test_few_rows_are_all_named_and_of_many_the_outermost(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)) * [2, 1], columns=["a", "b"])
    X.loc[150] = [20, 0]
    names, pca = [f"r{row}" for row in X.index], PCA().fit(X)
    ax = plot.biplot(pca, X[:20], top=0, labels=names[:20])
    expected = decomposition.PCA().fit(X).transform(X)
    assert {text.get_text(): pytest.approx(text.xy) for text in labels(ax)} == dict(
        zip(names[:20], map(tuple, expected[:20]), strict=True)
    )
    X.loc[3, "a"] = np.nan
    X.assign(name=names).to_csv(tmp_path / "x.csv", index=False)
    ax = plot.biplot(pca, dimred_gpu.io.read(tmp_path / "x.csv", keep="name"), top=0, labels="name")
    assert (len(dots(ax)), len(ax.texts), ax.texts[0].get_text()) == (199, 12, "r150")
    assert ax.texts[0].xy == pytest.approx(expected[150])


@pytest.mark.parametrize(
    ("form", "positions", "unit"),
    [("nm{}", range(900, 1028, 2), "nm"), ("{}", range(4000, 3360, -10), "column"), ("{}.5 cm-1", range(64), "cm-1")],
)
def test_loadings_are_curves_over_names_that_are_numbers(backend, form, positions, unit):
    reference = decomposition.PCA(3).fit(PIXELS)
    ax = plot.loadings(PCA(3).fit(backend.array(PIXELS)), components=[2], names=[form.format(at) for at in positions])
    expected = np.column_stack(
        [np.add(positions, 0.5 * ("." in form)), reference.components_[2] * reference.explained_variance_[2] ** 0.5]
    )
    assert_same_rows(ax.lines[0].get_xydata(), expected)
    assert (ax.get_xlabel(), ax.xaxis_inverted(), legend(ax)) == (unit, positions.step < 0, ["component 3"])


def test_loadings_of_named_features_are_bars_with_their_signs():
    X = pd.DataFrame(WINE, columns=[f"Q{number}" for number in range(13)])
    reference = decomposition.PCA(2).fit((X - X.mean()) / X.std())
    expected = reference.components_.T * reference.explained_variance_**0.5
    best = np.argsort(-np.hypot(*expected.T))[:5]
    ax = plot.loadings(PCA(2, standardize=True).fit(X), top=5)
    assert [text.get_text() for text in ax.get_yticklabels()] == list(X.columns[best])
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected[best].T.ravel())


def test_coefficients_are_drawn_per_standard_deviation():
    X, Y = WINE[:, 2:], WINE[:, :2]
    expected = LinearRegression().fit(X, Y).coef_[1] * X.std(axis=0, ddof=1)
    ax = plot.coefficients(PCRegression(None).fit(X, Y), target=1)
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected[np.argsort(-abs(expected))])


def test_predicted_against_measured(backend):
    X, y = WINE[:, 1:], WINE[:, 0]
    line = LinearRegression().fit(X, y)
    errors = line.predict(X) - y
    model = PCRegression(None).fit(backend.array(X), backend.array(y))
    ax = plot.predicted(model, backend.array(X), backend.array(y), labels=range(178))
    assert_same_rows(dots(ax)[:, ::-1], np.column_stack([line.predict(X), y]))
    assert ax.get_title() == f"178 rows: RMSE {np.mean(errors**2) ** 0.5:.4g}, R² {line.score(X, y):.3f}"
    assert ax.texts[0].get_text() == str(abs(errors).argmax())


def test_predicted_leaves_out_rows_with_no_measurement(tmp_path):
    (tmp_path / "x.csv").write_text("a,price\n1,10\n2,\n,30\n4,40\n6,60\n")
    data = dimred_gpu.io.read(tmp_path / "x.csv", label="price")
    with pytest.warns(dimred_gpu.Notice):
        model = PCRegression(1).fit(data)
    ax = plot.predicted(model, data)
    assert_same_rows(dots(ax), np.array([[10, 10], [40, 40], [60, 60]]))
    assert ax.get_xlabel() == "measured price"


@pytest.mark.parametrize("slope", [0, 1])
def test_biplot_of_data_with_null_components(slope):
    X = np.outer(np.arange(5.0), [slope, 2 * slope, 0])
    ax = plot.biplot(PCA(2).fit(X), X)
    assert [text.get_text() for text in labels(ax)] == (["x1", "x0"] if slope else [])


def test_a_million_rows_are_thinned_but_keep_their_outlier():
    random = np.random.default_rng(0)
    X = random.normal(size=(1_000_000, 2)) * [2, 1]
    X[123_456] = [80, 0]
    y = np.where(random.random(len(X)) < 0.1, 299, random.integers(300, size=len(X)))
    ax = plot.biplot(PCA().fit(X), X, y)
    assert len(dots(ax)) <= 20_000
    assert dots(ax)[:, 0].max() == pytest.approx(80, abs=0.1)
    assert legend(ax)[-2:] == ["299", "290 more"]


def test_scores_draws_every_score_twice_and_the_cut(backend):
    X, y = PIXELS[:300] > 0, DIGITS[:300]
    gains = mutual_info_classif(X, y, discrete_features=True) / np.log(2)
    left, right = plot.scores(FeatureSelector(k=10).fit(backend.array(X), backend.array(y)), top=3)
    assert stems(left) == pytest.approx(dict(enumerate(gains)), abs=1e-12)
    assert [text.get_text() for text in labels(left)] == [f"x{column}" for column in np.argsort(-gains)[:3]]
    dropped, kept, cut = right.lines
    np.testing.assert_allclose(np.r_[kept.get_ydata(), dropped.get_ydata()[1:]], np.sort(gains)[::-1], atol=1e-12)
    assert (len(kept.get_ydata()), cut.get_xdata()[0]) == (10, 10.5)


@pytest.mark.parametrize(("k", "kept"), [(0, 0), ("all", 64)])
def test_scores_with_nothing_on_one_side_of_the_cut(k, kept):
    left, right = plot.scores(FeatureSelector(k=k).fit(PIXELS, DIGITS), top=0)
    assert not labels(left)
    assert [len(group.get_segments()) for group in left.collections] == [kept, 64 - kept]
    assert legend(right)[-1] == f"cut: k = {kept}"


def test_a_million_scores_are_thinned_but_keep_their_peaks():
    values = np.random.default_rng(0).random(1_000_000)
    peaks = {7: 9.0, 333_333: 8.0, 654_321: 3.0, 999_998: 2.0}
    values[list(peaks)] = list(peaks.values())
    X = scipy.sparse.csr_array(np.tile(np.eye(2, dtype=np.int8), 500_000))
    selector = FeatureSelector("document_frequency", k=2).fit(X, [0, 1])
    selector.scores_, selector.order_ = values, np.argsort(-values)
    left, right = plot.scores(selector)
    assert peaks.items() <= stems(left).items()
    assert len(stems(left)) + sum(len(line.get_xdata()) for line in right.lines) < 5000
    assert right.lines[0].get_xydata()[[0, 1, 2, -1]].tolist() == [[2, 8], [3, 3], [4, 2], [1e6, values.min()]]


def test_cv_curve_of_a_regression(backend):
    X, y = load_diabetes(return_X_y=True)
    pipelines = [make_pipeline(decomposition.PCA(k), LinearRegression()) for k in range(1, 5)]
    errors = -np.array([cross_val_score(one, X, y, cv=3, scoring="neg_mean_squared_error") for one in pipelines])
    ax = plot.cv_curve(PCRegression(cv=3, max_components=4).fit(backend.array(X), backend.array(y)))
    curve, chosen, baseline = ax.lines
    of_the_mean = -cross_val_score(DummyRegressor(), X, y, cv=3, scoring="neg_mean_squared_error").mean()
    assert baseline.get_ydata()[0] == pytest.approx(of_the_mean**0.5)
    np.testing.assert_allclose(curve.get_xydata(), np.column_stack([range(1, 5), errors.mean(axis=1) ** 0.5]))
    assert chosen.get_xdata()[0] == 1 + errors.mean(axis=1).argmin()
    band = ax.collections[0].get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == 2, 1] ** 2) == pytest.approx(2 * scipy.stats.sem(errors[1]))


def test_cv_curve_of_a_selector_with_one_fold(backend):
    X, y = np.tile([[3, 0, 1], [0, 3, 1]], (10, 1)), np.tile([0, 1], 10)
    model = FeatureSelector(k="cv", threshold=0, cv=[(np.arange(10), np.arange(10, 20))]).fit(backend.array(X), y)
    ax = plot.cv_curve(model)
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.5], [2, 1], [3, 1]]  # one word alone tells naive Bayes nothing
    assert legend(ax) == ["mean of 1 fold", "chosen: k = 2"]


def test_loaded_models_draw_the_same_pixels_on_the_given_axes(tmp_path):
    def picture(regression, selector):
        figure, axes = pyplot.subplots(1, 6, dpi=40)
        drawn = [plot.scree(regression, ax=axes[0]), plot.biplot(regression, PIXELS, ax=axes[1])]
        drawn += [plot.cv_curve(regression, ax=axes[2]), plot.cv_curve(selector, ax=axes[3])]
        assert [*drawn, *plot.scores(selector, ax=axes[4:])] == list(axes)
        figure.canvas.draw()
        return np.array(figure.canvas.buffer_rgba())

    def reloaded(model):
        dimred_gpu.save(model, tmp_path / "model")
        return dimred_gpu.load(tmp_path / "model")

    models = PCRegression().fit(PIXELS, DIGITS), FeatureSelector(k="cv").fit(PIXELS, DIGITS)
    np.testing.assert_array_equal(picture(*map(reloaded, models)), picture(*models))
    assert len(pyplot.get_fignums()) == 2


@pytest.mark.parametrize(
    ("name", "drawn"),
    [
        ("$x_1$", "$x_1$"),
        (r"$\unknown{$", r"$\unknown{$"),
        ("_hidden", "_hidden"),
        ("a\nb\x00\u202e\ud800", r"a\nb\x00\u202e\ud800"),
        ("café λ 字", r"café λ \u5b57"),
        ("start" + "-" * 10_000 + "end", "start---------…----------end"),
    ],
    ids=["maths", "bad maths", "underscore", "control", "scripts", "long"],
)
def test_any_name_is_drawn_as_text(name, drawn):
    X, y, names = np.array([[1, 0], [1, 0.5], [0, 1], [0, 0]]), [name, name, "~", "~"], [name, "other"]
    biplot = plot.biplot(PCA().fit(X), X, y, names=names)
    left, _ = plot.scores(FeatureSelector().fit(X, [0, 0, 1, 1]), names=names)
    for text in (labels(biplot)[0], labels(left)[0], biplot.get_legend().get_texts()[0]):
        assert (text.get_text(), text.get_parse_math()) == (drawn, False)


@pytest.mark.parametrize("size", [(11, 4), (6, 3)])
def test_crowded_labels_stay_apart_and_inside_at_any_size(size):
    X = pd.DataFrame(np.tile(PIXELS[:, 20:22], 20)).add_prefix("a rather long name ")
    for ax in (plot.scores(FeatureSelector().fit(X, DIGITS), top=20)[0], plot.biplot(PCA(2).fit(X), X, top=20)):
        ax.figure.set_size_inches(size)
        shown = labels(ax)
        boxes = [Text.get_window_extent(text) for text in shown]
        assert len(boxes) >= 3
        assert all(text.get_text().startswith("a rather long name") for text in shown)
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert all(ax.bbox.count_contains(box.corners()) == 4 for box in boxes)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot.scree(PCA()), NotFittedError, "PCA instance is not fitted"),
        (lambda: plot.scores(FeatureSelector()), NotFittedError, "not fitted"),
        (lambda: plot.cv_curve(PCRegression()), NotFittedError, "not fitted"),
        (lambda: plot.scree(decomposition.PCA()), ParameterError, "not a PCA of sklearn"),
        (lambda: plot.scree(make_pipeline(PCA())), ParameterError, "Pass that step"),
        (lambda: plot.scores(PCA()), ParameterError, "draws a FeatureSelector"),
        (lambda: plot.scree(PCA(0).fit(WINE)), ParameterError, "at least 1 component,"),
        (lambda: plot.biplot(PCA(1).fit(WINE), WINE), ParameterError, "at least 2 components"),
        (lambda: plot.biplot(PCA(2).fit(WINE), WINE, components=(1, 2)), ParameterError, "from 0 to 1"),
        (lambda: plot.biplot(PCA(2).fit(WINE), WINE, top=-1), ParameterError, "top"),
        (lambda: plot.biplot(PCA(2).fit(WINE), WINE, names=["a"]), ParameterError, "each of 13 features"),
        (lambda: plot.biplot(PCA(2).fit(WINE), WINE, [0, 1]), DataError, "178 rows"),
        (lambda: plot.biplot(PCA(2).fit(WINE), PIXELS), ValueError, "64 features"),
        (lambda: plot.biplot(PCA(2).fit(WINE), WINE, labels=["a"]), DataError, "178 rows"),
        (lambda: plot.loadings(PCA(2).fit(WINE), components=[2]), ParameterError, "from 0 to 1"),
        (lambda: plot.predicted(PCRegression(2).fit(WINE, CULTIVARS), WINE), DataError, "measured values"),
        (lambda: plot.coefficients(PCRegression(2).fit(WINE, CULTIVARS), target=1), ParameterError, "from 0 to 0"),
        (lambda: plot.scree(PCA(2).fit(WINE), ax="left"), ParameterError, "one matplotlib Axes"),
        (lambda: plot.scores(FeatureSelector().fit(PIXELS, DIGITS), ax=1), ParameterError, "pair of Axes"),
        (lambda: plot.cv_curve(PCRegression(2).fit(WINE, CULTIVARS)), ParameterError, "n_components='cv'"),
        (lambda: plot.cv_curve(FeatureSelector().fit(PIXELS, DIGITS)), ParameterError, "k='cv'"),
    ],
)
def test_a_refusal_says_why_and_opens_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not pyplot.get_fignums()


def test_without_matplotlib_the_error_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import dimred_gpu.plot"
    last_line = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert "dimred-gpu[plot]" in last_line
