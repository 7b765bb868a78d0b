import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from backends import host
from oracles import P, assert_promise, close, correlated, documents, equal
from samples import write_texts
from sklearn.feature_selection import f_classif
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dimred_gpu import PCA, BagOfWords, DataError, FeatureSelector, ParameterError, PCRegression, load, save
from dimred_gpu.io import read

FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.fixture
def again(tmp_path):
    def saved_and_loaded(model, device=None, **options):
        save(model, tmp_path / "model", **options)
        return load(tmp_path / "model", device)

    return saved_and_loaded


@pytest.mark.parametrize("statistics", [None, True])
@pytest.mark.parametrize(
    "model",
    [
        PCA(3, whiten=True, standardize=True, svd_solver="full"),
        PCA(0.5, svd_solver="lanczos", random_state=np.random.RandomState(0)),
        PCRegression(cv=KFold(3), standardize=True),
        FeatureSelector(k="cv", class_weight={np.int64(1): 2.0}, threshold=np.zeros(30), per_class="max"),
        FeatureSelector(lambda counts, sizes: counts[0, :]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_attribute_comes_back(backend, again, model, statistics):
    X, y = documents(100, 30, length=8, dtype=np.float32)
    loaded = again(model.fit(backend.array(X.toarray()), y), statistics=statistics)
    for name in {name for name in vars(model) if name.endswith("_")} - {"pca_", "" if statistics else "counts_"}:
        equal(getattr(loaded, name), getattr(model, name))
        assert host(getattr(loaded, name)).dtype == host(getattr(model, name)).dtype
    method = "predict" if hasattr(model, "predict") else "transform"
    close(getattr(loaded, method)(X), getattr(model, method)(X), atol=1e-6)


def test_statistics_let_a_model_go_on(again):
    X = correlated(100, 6)
    frame = pd.DataFrame(X, columns=["a\0", "é", "=x", "", "日本", "f" * 999])
    model = PCA(2).partial_fit(frame[:50]).set_output(transform="pandas")
    loaded = again(model, statistics=True).partial_fit(frame[50:])
    assert_promise(loaded, X)
    assert list(loaded.transform(frame).columns) == ["pca0", "pca1"]
    with pytest.raises(ParameterError, match="statistics=True"):
        again(model).partial_fit(frame)


def test_text_models(again, tmp_path):
    paths, texts, y = write_texts(tmp_path)
    vectorizer = BagOfWords(min_df=3, ngram_range=(1, 2), stop_words={"w0"})
    first, second, whole = (
        FeatureSelector().fit(read(some, label="topic", text="body", vectorizer=vectorizer))
        for some in (paths[:1], paths[1:], paths)
    )
    equal(again(first).transform(texts), first.transform(texts))
    equal(again(first, statistics=True).merge(again(second, statistics=True)).transform(texts), whole.transform(texts))
    pipeline = make_pipeline(vectorizer, FeatureSelector(k=20), "passthrough", PCA(2)).fit(texts, y)
    close(again(pipeline).transform(texts), pipeline.transform(texts))


def test_to_and_from_the_gpu(again, gpu):
    model = PCA(device="cuda").fit(gpu.array(P))
    assert (type(again(model).components_), again(model).device) == (np.ndarray, None)
    assert gpu.owns(again(model, "cuda").components_)


def test_other_libraries_steps_are_refused(tmp_path):
    with pytest.raises(ParameterError, match="StandardScaler"):
        save(make_pipeline(StandardScaler(), PCA()).fit(P), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "model").write_text("yesterday")

    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save(PCA().fit(P), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["yesterday"]


def test_damage_is_an_error_or_harmless(tmp_path):
    save(PCA().fit(P), path := tmp_path / "model", statistics=True)
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for position in random.integers(len(whole), size=150):
        flipped = whole[:position] + bytes([whole[position] ^ random.integers(1, 256)]) + whole[position + 1 :]
        for content in (whole[:position], flipped):
            path.write_bytes(content)
            try:
                close(load(path).transform(P), P)
            except DataError:
                refused += 1
    assert refused > 200


def test_newer_formats_and_pickles_are_refused(tmp_path):
    outline = np.frombuffer(json.dumps({"kind": "dimred-gpu model", "format": 3}).encode(), np.uint8)
    np.savez(tmp_path / "newer.npz", outline=outline)
    with pytest.raises(DataError, match=r"format 3.*Upgrade"):
        load(tmp_path / "newer.npz")
    np.save(pickled := io.BytesIO(), np.array([PCA()], dtype=object))
    with zipfile.ZipFile(tmp_path / "pickled.npz", "w") as archive:
        archive.writestr("outline.npy", pickled.getvalue())
    with pytest.raises(DataError, match="not a dimred model"):
        load(tmp_path / "pickled.npz")


def test_files_of_format_1_open_whole():
    """These files are never written again. Every release must read them, statistics included."""
    frame = pd.DataFrame(P, columns=["weight", "height"])
    for name in ("pca", "pca_full"):
        pca = load(FORMAT_1 / f"{name}.dimred")
        close(pca.transform(frame), P / np.sqrt([8 / 3, 2 / 3]))
        close(pca.partial_fit(frame[:2]).explained_variance_, [3.2, 0.4])

    regression = load(FORMAT_1 / "regression.dimred")  # y = 1 + 2 weight - 3 height
    close(regression.predict(frame), [5, -3, -2, 4])
    close(regression.partial_fit(frame, [5, -3, -2, 4]).coef_, [2, -3])

    selector = load(FORMAT_1 / "selector.dimred")  # sport: "the goal", "goal"; news: "the vote", "élection"
    assert (selector.classes_.tolist(), selector.top_features(1).tolist()) == (["news", "sport"], ["goal"])
    equal(selector.transform(["Goal, goal!", "vote"]), [[2], [0]])
    equal(selector.merge(selector).counts_, [[0, 2, 2, 2], [4, 2, 0, 0]])
    close(load(FORMAT_1 / "pipeline.dimred").transform(["goal", "vote"]), [[0.5], [-0.5]])


def test_a_selector_that_keeps_everything_is_served_with_each_columns_own_score(again):
    X = np.random.default_rng(0).normal(size=(200, 5))
    selector = FeatureSelector(k="all").fit(X, X[:, 3] + X[:, 1] / 2 > 0)
    served = again(selector, statistics=False)
    assert served.scores_.argmax() == 3
    for name in ("scores_", "impurity_", "thresholds_", "order_"):
        equal(getattr(served, name), getattr(selector, name))


def test_the_best_splits_of_word_counts_are_kept_with_the_statistics(again):
    table = pd.DataFrame({"text": ["aa bb", "aa aa aa bb", "aa", "aa aa aa"] * 5, "label": [0, 1] * 10})
    selector = FeatureSelector(k=1, threshold="best").fit(read(table, text="text", label="label"))
    loaded = again(selector, statistics=True)
    equal(loaded.counts_[:, 0], [0, 10])
    close(loaded.reselect(k=2).scores_, [1, 0])


def test_scikit_learns_name_for_a_criterion_is_saved(again):
    X, y = correlated(40, 3, 0), np.arange(40) % 2
    loaded = again(FeatureSelector(f_classif, k=1).fit(X[:20], y[:20]), statistics=True)
    close(loaded.partial_fit(X[20:], y[20:]).scores_, f_classif(X, y)[0])
