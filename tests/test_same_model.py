"""The same rows give the same model, however they are stored. scikit-learn says what that model is."""

import gzip
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.decomposition
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from test_read_support import small_pieces  # noqa: F401

from dimred_gpu import PCA, DataError, FeatureSelector, Notice, PCRegression
from dimred_gpu.io import read

pytestmark = pytest.mark.usefixtures("small_pieces")

FEATURES = ["a", "b", "c", "d"]


def rows(seed):
    """Repeated measurements, in runs, so that a change of folds changes the errors."""
    rng = np.random.default_rng(seed)
    batch = np.repeat(rng.permutation(n := rng.integers(25, 40)), rng.integers(1, 5, n))
    X = rng.normal(size=(n, 4))[batch] * [8, 4, 2, 1] + rng.normal(size=(len(batch), 4)) / 10 + rng.normal(size=4)
    frame = pd.DataFrame(X.round(6), columns=FEATURES)
    return frame.assign(y=(X @ rng.normal(size=4) + rng.normal(size=n)[batch]).round(6), batch=batch)


def shards(frame, path):
    """Twelve, so that their order is not that of the alphabet, in three formats and any order of columns."""
    path.mkdir()
    for number, some in enumerate(np.array_split(np.arange(len(frame)), 12)):
        suffix = ("csv", "parquet", "jsonl")[number % 3]
        TABLES[suffix](frame.iloc[some, :: -1 if number % 2 else 1], path / f"part-{number}.{suffix}")


TABLES = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "german.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "tsv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.to_csv(sep="\t", index=False).encode("utf-16"))),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=16),
    "arrow": lambda frame, path: frame.to_feather(path, chunksize=16),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "shards": shards,
}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "pyarrow": pa.table}
MATRICES = ["npy", "npz", "svm"]
DATASETS = [*TABLES, *(f"read {name}" for name in FRAMES)]
WITH_Y = ["array", *FRAMES, "dask array", "dask frame"]


def stored(kind, frame, folder, groups=False, **options):
    """The arguments of `fit`."""
    X, y, path = frame[FEATURES], frame.y.to_numpy(), folder / f"rows.{kind}"
    if kind in WITH_Y:
        if kind == "dask array":
            X = pytest.importorskip("dask.array").from_array(X.to_numpy(), chunks=(17, 3))
        elif kind == "dask frame":
            X = pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=3)
        else:
            X = FRAMES.get(kind, np.asarray)(X)
        return {"X": X, "y": y} | ({"groups": frame.batch.to_numpy()} if groups else {})
    if kind == "npy":
        np.save(path, X)
        np.savetxt(labels := folder / "labels.txt", y)
        options["label"] = labels
    elif kind == "npz":
        np.savez(path, X=X, y=y)
    elif kind == "svm":
        dump_svmlight_file(X.to_numpy().copy(), y.copy(), str(path))
    else:
        options |= {"label": "y", **({"groups": "batch"} if groups else {"exclude": "batch"})}
        if kind in TABLES:
            pytest.importorskip("python_calamine" if kind == "xlsx" else "pyarrow")
            TABLES[kind](frame, path)
    with warnings.catch_warnings(action="ignore", category=Notice):  # about the index
        return {"X": read(FRAMES[kind[5:]](frame) if kind.startswith("read") else path, **options)}


def errors_of(frame, splitter, groups=None):
    """For each fold and number of components."""
    models = (make_pipeline(sklearn.decomposition.PCA(k, svd_solver="full"), LinearRegression()) for k in range(1, 5))
    X, options = frame[FEATURES].to_numpy(), {"cv": splitter, "groups": groups, "scoring": "neg_mean_squared_error"}
    return -np.column_stack([cross_val_score(model, X, frame.y.to_numpy(), **options) for model in models])


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*WITH_Y, *DATASETS, *MATRICES])))
def test_components_and_folds(tmp_path, seed, kind):
    frame = rows(seed)
    data = stored(kind, frame, tmp_path)
    ours, theirs = PCA(3).fit(data["X"]), sklearn.decomposition.PCA(3, svd_solver="full").fit(frame[FEATURES])
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-9)
    np.testing.assert_allclose(np.asarray(ours.transform(data["X"])), theirs.transform(frame[FEATURES]), atol=1e-7)
    np.testing.assert_allclose(PCRegression(cv=4).fit(**data).cv_errors_, errors_of(frame, KFold(4)), rtol=1e-7)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*WITH_Y, *DATASETS], 100)))
def test_folds_of_groups(tmp_path, seed, kind):
    frame = rows(seed)
    model = PCRegression(cv=3).fit(**stored(kind, frame, tmp_path, groups=True))
    np.testing.assert_allclose(model.cv_errors_, errors_of(frame, GroupKFold(3), frame.batch), rtol=1e-7)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*DATASETS, *MATRICES], 200)))
def test_shuffled_folds(tmp_path, seed, kind):
    frame, groups = rows(seed), kind in DATASETS and seed % 2 == 0
    model = PCRegression(cv=3).fit(**stored(kind, frame, tmp_path, groups, shuffle=True))
    splitter = (GroupKFold if groups else KFold)(3, shuffle=True, random_state=0)
    np.testing.assert_allclose(model.cv_errors_, errors_of(frame, splitter, frame.batch if groups else None), rtol=1e-7)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*WITH_Y, *DATASETS, *MATRICES], 300)))
def test_selection(tmp_path, seed, kind):
    frame = rows(seed)
    frame[FEATURES], frame["y"] = (frame[FEATURES] > frame[FEATURES].median()) * 2.0, pd.qcut(frame.y, 3, labels=False)
    model = FeatureSelector("information_gain", k="cv", cv=3).fit(**stored(kind, frame, tmp_path))
    gains = [mutual_info_score(frame.y, frame[name] > 0) / np.log(2) for name in FEATURES]
    np.testing.assert_allclose(model.scores_, gains, atol=1e-12)
    from_array = FeatureSelector("information_gain", k="cv", cv=3).fit(**stored("array", frame, tmp_path))
    np.testing.assert_allclose(model.cv_scores_, from_array.cv_scores_)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(DATASETS, 400)))
@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_gaps_and_categories(tmp_path, seed, kind, missing):
    frame = rows(seed)
    frame.loc[[3, 20, 21], "b"] = np.nan
    frame.insert(2, "site", np.array(["north", "south", "west"])[frame.batch % 3])
    data = stored(kind, frame, tmp_path, missing=missing, categorical="site")
    X = pd.get_dummies(frame.drop(columns=["y", "batch"]), prefix_sep="=", dtype=float)
    X = X.dropna() if missing == "drop" else X.fillna(X.mean())
    with pytest.warns(Notice, match="3 in 'b'"):
        model = PCA().fit(**data)
    np.testing.assert_allclose(model.mean_, X[model.feature_names_in_].mean(), atol=1e-12)
    np.testing.assert_allclose(model.explained_variance_, np.linalg.eigvalsh(X.cov())[::-1], atol=1e-10)


def test_models_of_shards_with_other_categories_merge(tmp_path):
    frame = rows(500).assign(
        site=lambda frame: np.where(frame.index < 30, "south", np.where(frame.a > 0, "east", "west"))
    )
    parts = [read(some, exclude=["y", "batch"], categorical="site") for some in (frame[:40], frame[40:])]
    merged = PCA().fit(parts[1]).merge(PCA().fit(parts[0]))
    X = pd.get_dummies(frame[[*FEATURES, "site"]], prefix_sep="=", dtype=float)
    assert merged.feature_names_in_.tolist() == list(X)
    np.testing.assert_allclose(merged.explained_variance_, np.linalg.eigvalsh(X.cov())[::-1], atol=1e-10)
    with pytest.warns(Notice, match="has not seen 'site=moon'"):
        unseen = merged.transform(read(frame[:2].assign(site="moon"), exclude=["y", "batch"], categorical="site"))
    np.testing.assert_allclose(np.asarray(unseen), merged.transform(X[:2] * [1, 1, 1, 1, 0, 0, 0]), atol=1e-10)


def test_categories_match_in_a_column_of_another_letter_case():
    frame = rows(600)[FEATURES].assign(site=lambda frame: np.where(frame.a > 0, "East", "west"))
    model = PCA(2).fit(read(frame, categorical="site"))
    expected = model.transform(pd.get_dummies(frame, prefix_sep="=", dtype=float))
    shouted = read(frame.rename(columns=str.upper), categorical="all")
    np.testing.assert_allclose(np.asarray(model.transform(shouted)), expected, atol=1e-12)
    np.testing.assert_allclose(PCA(2).fit(shouted).merge(model).mean_, model.mean_)
    with pytest.raises(DataError, match=r"through dimred_gpu\.io\.read"):
        model.transform(frame)


@pytest.mark.filterwarnings("ignore:Left out|Filled")
def test_a_model_reads_new_tables_as_it_read_its_own(tmp_path):
    frame = rows(700)[FEATURES].assign(id=lambda frame: frame.index, site=lambda frame: np.where(frame.a > 0, "e", "w"))
    frame.loc[::7, "b"] = np.nan
    frame.fillna(-200).to_csv(path := tmp_path / "marked.csv", index=False)
    X = pd.get_dummies(frame.fillna({"b": frame.b.mean()}), prefix_sep="=", dtype=float)
    for options, names in [({}, FEATURES), ({"columns": "a:id", "categorical": "site"}, list(X))]:
        model = PCA(2).fit(read(path, na_values=-200, missing="mean", **options))
        expected = sklearn.decomposition.PCA(2).fit_transform(X[names])
        np.testing.assert_allclose(np.asarray(model.transform(read(path))), expected, atol=1e-9)
        twice = PCA(2).fit(read(path, na_values=-200, **options)).partial_fit(read(path))
        np.testing.assert_allclose(twice.mean_, X[names][frame.b.notna()].mean())
    with pytest.raises(DataError, match="lacks columns"):
        model.transform(read(frame.drop(columns="site")))


def test_times_are_the_same_categories_in_every_format(tmp_path):
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-02-01"]), "x": [0.5, 1.5]})
    frame["hour"] = frame.day + pd.Timedelta("5h")
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.csv"):
        names = read(source, categorical=["day", "hour"]).get_feature_names_out().tolist()
        assert names[1:4] == ["day=2020-02-01", "x", "hour=2020-01-01 05:00:00"]


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_merged_model_knows_the_marks_of_both():
    clean = rows(800)[FEATURES]
    marked = clean.assign(b=clean.b.where(clean.index > 0, -200))
    merged = PCA(2).fit(read(clean)).merge(PCA(2).fit(read(marked, na_values=-200)))
    assert np.isnan(np.asarray(merged.transform(read(marked)))).all(axis=1).nonzero()[0].tolist() == [0]


def test_a_gap_in_a_column_that_a_selector_drops_loses_nothing():
    frame = rows(900)[FEATURES]
    model = FeatureSelector("f_regression", k=1).fit(frame, frame.a + 0.01 * frame.b)
    frame.loc[2, "a"] = frame.loc[5, "c"] = np.nan
    np.testing.assert_array_equal(np.asarray(model.transform(read(frame))), frame[["a"]])
