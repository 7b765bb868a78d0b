"""Ordinary tables: categories, marks for gaps, vectors, groups, several targets and the two regressions."""

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import f_regression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from test_cli_support import facts, measurements, refusal, run, saved

FEATURES = list("abcd")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_columns_are_chosen_by_range_and_pattern():
    frame = measurements().assign(nm900=1.5, nm902=2.5, id=np.arange(200) + 7)
    saved(frame, "t.csv")
    for flags, expected in [
        ((), [*FEATURES, "nm900", "nm902"]),
        (("--exclude", "nm*", "--exclude", "b"), list("acd")),
        (("--columns", "b:d", "--columns", "id", "--exclude", "c"), ["b", "d", "id"]),
    ]:
        assert facts("pca", "t.csv", "--target", "price", "-k", 1, *flags)["features"] == expected


def test_a_model_keeps_its_categories_marks_and_fill():
    frame = measurements().assign(make=np.resize(["audi", "fiat", "kia"], 200))
    frame["price"] += 9 * (frame.make == "fiat")
    frame.loc[::9, "a"] = np.nan
    saved(frame, "old.csv", na_rep="-200")
    flags = ("--categorical", "all", "--na-values", "..,-200", "--missing", "mean", "-k", "all")
    result = facts("pca", "old.csv", "--target", "price", *flags, "-o", "m")
    X = pd.get_dummies(frame.drop(columns="price").fillna({"a": frame.a.mean()}), prefix_sep="=", dtype=float)
    assert result["features"] == list(X)
    X.loc[1, "make=fiat"], frame.loc[1, "make"] = 0, "unheard of"
    saved(frame[:2].iloc[:, ::-1], "new.csv", na_rep="..")
    facts("apply", "m", "new.csv", "-o", "out.csv")
    expected = X[:2] @ result["coefficients"] + result["intercept"]
    assert pd.read_csv("out.csv").predicted_price.tolist() == pytest.approx(expected.tolist())


def test_vectors_go_out_as_vectors():
    X = measurements()[FEATURES].to_numpy()
    pd.DataFrame({"id": np.arange(200), "embedding": list(X)}).to_parquet("in.parquet")
    facts("pca", "in.parquet", "-k", 2, "--no-center", "-o", "m")
    facts("apply", "m", "in.parquet", "-o", "out.parquet", "--keep", "id", "--dtype", "float32")
    out = pd.read_parquet("out.parquet")
    assert (sorted(out), out.embedding[0].dtype) == (["embedding", "id"], np.float32)
    expected = TruncatedSVD(2, algorithm="arpack").fit_transform(X)
    np.testing.assert_allclose(abs(np.stack(out.embedding)), abs(expected), rtol=1e-5, atol=1e-4)


def test_a_sheet_is_chosen():
    with pd.ExcelWriter("book.xlsx") as book:
        measurements(30).to_excel(book, sheet_name="May", index=False)
        measurements(40).to_excel(book, sheet_name="June", index=False)
    assert facts("pca", "book.xlsx", "--sheet", "June")["n_samples"] == 40


def test_groups_and_shuffling_make_the_folds():
    frame = measurements().assign(sample=np.resize([f"s{number}" for number in range(20)], 200))
    saved(frame, "t.csv")
    scoring = {"scoring": "neg_mean_squared_error", "cv": GroupKFold(5), "groups": frame["sample"]}
    expected = -cross_val_score(LinearRegression(), frame[FEATURES], frame.price, **scoring).mean()
    command = ("pca", "t.csv", "--target", "price")
    assert facts(*command, "--groups", "sample")["cv_errors"][-1] == pytest.approx(expected)
    saved(frame.sort_values("price"), "t.csv")
    assert facts(*command)["baseline_r2"] < -0.3 < facts(*command, "--shuffle")["baseline_r2"]
    assert "only goes with --target" in refusal(2, "pca", "t.csv", "--groups", "sample")


@pytest.mark.parametrize("is_pls", [False, True])
def test_several_targets(is_pls):
    frame = measurements().assign(age=lambda frame: frame.b - frame.c + frame.price % 1)
    X, y = frame[FEATURES], frame[["price", "age"]]
    command = ("pca", saved(frame, "t.csv"), "--target", "price", "--target", "age", "-k", 2, *["--pls"] * is_pls)
    plots = [f"--plot={kind}={kind}.png" for kind in ("cv", "coefficients", "predicted", "loadings")]
    result = facts(*command, "-o", "m", "--loadings", "l.csv", "--reduced", "out.csv", *plots)
    if is_pls:
        expected = PLSRegression(2, scale=False, tol=1e-20).fit(X, y).predict(X)
    else:
        expected = LinearRegression().fit(scores := PCA(2).fit_transform(X), y).predict(scores)
    np.testing.assert_allclose(pd.read_csv("out.csv")[["predicted_price", "predicted_age"]], expected, atol=1e-6)
    np.testing.assert_allclose(X @ pd.read_csv("l.csv").coefficient_age.values + result["intercept"][1], expected[:, 1])
    assert np.shape(result["cv_r2"]) == (4, 2)
    assert run("show", "m").out.count("Predicting") == 2
    height, width = matplotlib.image.imread("predicted.png").shape[:2]
    assert width > 2 * height  # a panel for each
    facts("apply", "m", "t.csv", "-o", "again.csv")
    assert pd.read_csv("again.csv").equals(pd.read_csv("out.csv"))


def test_selection_for_a_number():
    frame = measurements().round(0).assign(price=measurements().price)
    result = facts("select", saved(frame, "t.csv"), "--target", "price", "-k", "all", "-o", "m", "--scores", "s.csv")
    for name, score, threshold in zip(result["features"], result["scores"], result["thresholds"], strict=True):
        sides = frame.price.groupby(frame[name] > threshold)
        assert score == pytest.approx(frame.price.var(ddof=0) - (frame.price - sides.transform("mean")).var(ddof=0))
    assert pd.read_csv("s.csv").threshold.tolist() == result["thresholds"]
    assert facts("apply", "m", "t.csv", "-o", "out.csv")["carried"] == ["price"]
    result = facts("select", "t.csv", "--target", "price", "--criterion", "f_regression", "-k", "cv", "--plot=cv=c.png")
    assert result["scores"] == pytest.approx(sorted(f_regression(frame[FEATURES], frame.price)[0])[::-1][: result["k"]])
    assert "--label" in refusal(2, "select", "t.csv", "--target", "price", "--criterion", "chi_square")


def test_outliers():
    frame = measurements()[FEATURES]
    facts("pca", saved(frame, "old.csv"), "-k", 2, "-o", "m")
    pca = PCA(2).fit(frame)
    new = frame[:4].assign(name=list("wxyz"))
    new.loc[0, FEATURES] = pca.mean_ + 100 * pca.components_[0]
    new.loc[1, FEATURES] = pca.mean_ + 20 * PCA().fit(frame).components_[3]
    new.loc[2, FEATURES] = pca.mean_ + pca.components_[1]
    scores = pca.transform(new[FEATURES])
    residuals = ((new[FEATURES] - pca.inverse_transform(scores)) ** 2).sum(axis=1)
    new.loc[3, "a"] = np.nan
    flags = ("--outliers", "--confidence", "99%", "--keep", "name", "--plot", "o.png")
    result = facts("apply", "m", saved(new, "new.csv"), "-o", "out.parquet", *flags)
    out = pd.read_parquet("out.parquet")
    assert list(out) == ["name", "hotelling_t2", "q_residual", "outlier", "pca0", "pca1"]
    assert (out.outlier.tolist(), result["n_outliers"]) == ([True, True, False, None], 2)
    assert out.hotelling_t2[:3].tolist() == pytest.approx((scores**2 / pca.explained_variance_).sum(1)[:3], abs=1e-9)
    assert out.q_residual[:3].tolist() == pytest.approx(residuals[:3].tolist(), abs=1e-9)
    np.testing.assert_allclose(out[["pca0", "pca1"]][:3], scores[:3], atol=1e-9)
    assert "no place" in refusal(2, "apply", "m", "new.csv", "-o", "out.npy", "--outliers")


def test_normalised_vectors_stay_vectors_beside_their_outliers():
    pd.DataFrame({"embedding": list(measurements()[FEATURES].to_numpy())}).to_parquet("in.parquet")
    facts("pca", "in.parquet", "-k", 2, "--normalize", "--reduced", "out.parquet", "--outliers")
    out = pd.read_parquet("out.parquet")
    np.testing.assert_allclose(np.linalg.norm(np.stack(out.embedding), axis=1), 1)
    assert out.hotelling_t2.mean() == pytest.approx(2 * 199 / 200)
