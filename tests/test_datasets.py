"""Estimators on files give what they give on the same numbers in memory."""

import threading
from dataclasses import replace

import dask.array
import numpy as np
import polars as pl
import pytest
import scipy.sparse
from oracles import assert_promise, close, correlated, equal
from samples import write_table, write_texts
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

import dimred_gpu as dg
from dimred_gpu import PCA, BagOfWords, DataError, FeatureSelector, Notice, ParameterError, PCRegression, load, save
from dimred_gpu._data import budget
from dimred_gpu._data.checkpoint import Checkpoint, PassRecord
from dimred_gpu.io import read


def stacked(dataset):
    blocks = [X for X, _ in dataset]
    return scipy.sparse.vstack(blocks) if dataset.sparse else np.vstack(blocks)


def read_texts(paths, **options):
    return read(paths, label="topic", text="body", vectorizer=BagOfWords(**options))


@pytest.mark.parametrize("options", [{}, {"min_df": 3, "max_df": 0.3, "ngram_range": (1, 2)}])
@pytest.mark.parametrize("selection", [{}, {"threshold": 1}, {"criterion": "posterior_variance", "k": "knee"}])
def test_selection_from_text(tmp_path, options, selection):
    paths, texts, y = write_texts(tmp_path)
    vectorizer = CountVectorizer(**options)
    X = vectorizer.fit_transform(texts)
    expected, dataset = FeatureSelector(**selection).fit(X, y), read_texts(paths, **options)
    model = FeatureSelector(**selection).fit(dataset)
    equal(model.feature_names_in_, vectorizer.get_feature_names_out())
    equal(model.counts_, expected.counts_)
    equal(model.order_, expected.order_)
    equal(model.transform(texts), expected.transform(X))
    equal(stacked(model.transform(dataset)), expected.transform(X))
    equal(stacked(dataset), X)
    close(dg.chi_square(dataset), dg.chi_square(X, y))


def test_text_models_merge_by_word_before_limits_apply(tmp_path):
    paths, _, _ = write_texts(tmp_path)
    whole = FeatureSelector().fit(read_texts(paths, min_df=4))
    first = FeatureSelector().fit(read_texts(paths[2], min_df=4)).partial_fit(read_texts(paths[0], min_df=4))
    merged = FeatureSelector().fit(read_texts(paths[1], min_df=4)).merge(first)
    equal(merged.top_features(1000), whole.top_features(1000))
    equal(merged.counts_, whole.counts_)
    with pytest.raises(ParameterError, match="ngram_range"):
        merged.transform(read_texts(paths, ngram_range=(1, 2)))


def test_words_that_were_never_counted_are_not_taken_for_absent(tmp_path):
    paths, _, _ = write_texts(tmp_path)
    first, second = (FeatureSelector().fit(read_texts(paths, vocabulary=["w1", word])) for word in ("w2", "w3"))
    with pytest.raises(DataError, match="differ in their columns"):
        first.merge(second)
    first, second = (PCA(2).partial_fit(read_texts(path, min_df=2)) for path in paths[:2])
    with pytest.raises(DataError, match="differ in their columns"):
        first.merge(second)


def test_vocabularies_that_limits_left_equal_do_not_hide_a_word_of_the_whole(tmp_path):
    (path := tmp_path / "day.csv").write_text("topic,body\na,goal vote\nb,goal goal vote\na,vote rare\n")
    save(PCA(1).partial_fit(read_texts(path, min_df=2)), tmp_path / "model", statistics=True)
    with pytest.raises(DataError, match="left out words by its own counts"):  # two such days would keep "rare"
        load(tmp_path / "model").partial_fit(read_texts(path, min_df=2))
    model = load(tmp_path / "model")
    assert model.partial_fit(read(path, text="body", vectorizer=model.vectorizer_)).n_samples_ == 6


def test_pca_of_text_merges_by_word(tmp_path):
    paths, texts, _ = write_texts(tmp_path)
    model = PCA(3)
    for path in paths:
        model.partial_fit(read_texts(path))
    X = CountVectorizer().fit_transform(texts)
    assert_promise(model, X)
    close(model.transform(texts), PCA(3).fit_transform(X), atol=1e-6)


def test_svmlight_models_line_up_by_index(tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1 2:1\n2 2:1\n")
    (tmp_path / "b.svm").write_text("1 1:1\n2 11:1\n")
    first, second = (read(tmp_path / name) for name in ("a.svm", "b.svm"))
    model = FeatureSelector(k="all").fit(first).partial_fit(second)
    equal(model.counts_, [[2, 1] + [0] * 9, [0, 1] + [0] * 8 + [1]])
    assert stacked(model.transform(first)).shape == (2, 11)


@pytest.mark.parametrize("room", [0, 2**31])
def test_lanczos_parses_text_once(tmp_path, monkeypatch, room):
    monkeypatch.setattr(budget, "_MOST_HELD", room)
    monkeypatch.setattr("tempfile.tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    paths, texts, _ = write_texts(tmp_path)
    parsed = []
    dataset = read_texts(paths).map(lambda batch: parsed.append(batch.X.shape[0]) or batch)
    assert_promise(PCA(4, svd_solver="lanczos").fit(dataset), CountVectorizer().fit_transform(texts))
    assert sum(parsed) == len(texts)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("room", [0, 2**31])
def test_files_get_the_folds_that_arrays_get(tmp_path, monkeypatch, room):
    monkeypatch.setattr(budget, "_MOST_HELD", room)
    paths, X, y = write_table(tmp_path)
    dataset = read(paths, label="target")
    for cv, same in [(4, KFold(4)), (KFold(3), KFold(3))]:
        model, expected = PCRegression(cv=cv).fit(dataset), PCRegression(cv=same).fit(X, y)
        close(model.cv_errors_, expected.cv_errors_)
        close(stacked(model.predict(dataset))[:, 0], expected.predict(X))
        close(model.score(dataset), expected.score(X, y))
    paths, texts, y = write_texts(tmp_path)
    expected = FeatureSelector(k="cv", cv=StratifiedKFold(5))
    expected.fit(CountVectorizer().fit_transform(texts), y)
    close(FeatureSelector(k="cv").fit(read_texts(paths)).cv_scores_, expected.cv_scores_)


@pytest.mark.parametrize("solver", ["auto", "lanczos", "gram_eigh", "full"])
def test_incomplete_rows(tmp_path, solver):
    (path := tmp_path / "gaps.csv").write_text("a,b\n1,2\n?,4\n3,9\n8,1\n")
    with pytest.warns(Notice, match=r"Left out 1 of 4 rows.*1 in 'a'") as notices:
        model = PCA(svd_solver=solver).fit(read(path))
    assert len(notices) == 1
    assert_promise(model, np.array([[1.0, 2], [3, 9], [8, 1]]))
    (batch,) = model.transform(read(path)).batches()
    assert np.isnan(batch.X).all(axis=1).tolist() == [False, True, False, False]
    with pytest.warns(Notice, match="Filled 1"):
        model = PCA(svd_solver=solver).fit(read(path, missing="mean"))
    assert_promise(model, np.array([[1.0, 2], [4, 4], [3, 9], [8, 1]]))


def test_mostly_incomplete_rows_stop_the_fit(tmp_path):
    (path := tmp_path / "gaps.csv").write_text("a,b\n1,2\n?,4\n3,?\n?,1\n5,5\n")
    with pytest.raises(DataError, match=r"3 of 5 rows.*missing='mean'.*exclude=\['a'\]"):
        PCA().fit(read(path))


def test_columns_are_matched_by_name(tmp_path):
    paths, X, _ = write_table(tmp_path)
    model = PCA(2).fit(read(paths, columns=["c0", "c1", "c2"]))
    close(stacked(model.transform(read(paths, columns=["c4", "c2", "c0", "c1"]))), PCA(2).fit_transform(X[:, :3]))
    with pytest.raises(DataError, match=r"lacks columns.*'c2'"):
        model.transform(read(paths, columns=["c0", "c1"]))


def test_pipeline_on_a_dataset(tmp_path, gpu):
    paths, texts, y = write_texts(tmp_path)
    pipeline = make_pipeline(FeatureSelector(k=30, device="cuda"), PCA(2, device="cuda"))
    expected = make_pipeline(BagOfWords(), FeatureSelector(k=30), PCA(2)).fit_transform(texts, y)
    close(stacked(pipeline.fit_transform(read_texts(paths))), expected, atol=1e-7)
    assert [step.device_ for step in pipeline] == ["cuda:0", "cuda:0"]


@pytest.mark.parametrize("model", [FeatureSelector(), FeatureSelector(k="cv", cv=2), PCA(2, svd_solver="lanczos")])
@pytest.mark.parametrize("writes", [1, 4, 9])
def test_a_checkpoint_resumes_after_any_write(tmp_path, monkeypatch, model, writes):
    paths, texts, _ = write_texts(tmp_path, files=10, rows=20)
    parsed, write = [], PassRecord.write
    # With no reader nothing is parsed ahead, so no row may be parsed twice.
    dataset = read_texts(paths).map(lambda batch: parsed.append(batch.X.shape[0]) or batch, readers=0)

    def write_then_die(record, progress, left=iter(range(writes - 1, -1, -1))):  # noqa: B008
        write(record, progress)
        if next(left, 1) == 0:
            raise KeyboardInterrupt

    def run():
        with Checkpoint(tmp_path / "work", "job") as checkpoint:
            return model.fit(replace(dataset, checkpoint=checkpoint)).transform(texts)

    monkeypatch.setattr(PassRecord, "offer", write_then_die)
    with pytest.raises(KeyboardInterrupt):
        run()
    with pytest.raises(ParameterError, match="another job"), Checkpoint(tmp_path / "work", "other job"):
        pass
    resumed = run()
    assert sum(parsed) == len(texts)
    assert not list((tmp_path / "work").iterdir())
    close(resumed, model.fit(dataset).transform(texts), atol=1e-6)


def test_a_header_in_a_small_file_of_words_is_not_read_as_a_document(tmp_path):
    (path := tmp_path / "few.csv").write_text("topic,body\nsport,a late goal\nnews,the early vote\n")
    with pytest.raises(DataError, match="may be names or data"):
        read(path, label=1, text=2)
    assert FeatureSelector().fit(read(path, label="topic", text="body")).classes_.tolist() == ["news", "sport"]


@pytest.mark.parametrize("suffix", ["npy", "parquet"])
def test_rounding_in_float32_files_is_no_component(tmp_path, suffix):
    X = np.random.default_rng(0).standard_normal((200, 2), np.float32) @ np.float32([[1, 0, 1], [0, 1, 1]])
    np.save(tmp_path / "X.npy", X)
    pl.DataFrame(X).write_parquet(tmp_path / "X.parquet")
    model = PCA().fit(read(tmp_path / f"X.{suffix}"))
    assert (model.explained_variance_[2], model.components_.dtype) == (0, np.float32)


def test_regression_on_text_merges_by_word(tmp_path):
    texts, y = ["aa bb", "bb", "aa aa", "cc bb", "cc", "dd aa cc", "dd"], [3.0, 2, 2, 5, 3, 9, 4]
    frame = pl.DataFrame({"text": texts, "y": y, "z": y})
    frame[:3].write_csv(tmp_path / "a.csv")
    frame[3:].write_csv(tmp_path / "b.csv")
    model = PCRegression(None).fit(read(tmp_path / "b.csv", text="text", label="y"))
    model.partial_fit(read(tmp_path / "a.csv", text="text", label="y"))
    close(model.coef_, LinearRegression().fit(CountVectorizer().fit_transform(texts).toarray(), y).coef_)
    with pytest.raises(DataError, match="different columns"):
        model.partial_fit(read(tmp_path / "a.csv", text="text", label="z"))


def test_set_output_leaves_a_dataset_lazy(tmp_path):
    paths, X, _ = write_table(tmp_path)
    output = PCA(2).set_output(transform="pandas").fit_transform(read(paths, label="target"))
    close(stacked(output), PCA(2).fit_transform(X))


def test_files_that_could_be_misread(tmp_path):
    (path := tmp_path / "years.csv").write_text(
        "country,2019,2020\n" + "".join(f"c{i},{i % 7},{i % 5}\n" for i in range(30))
    )
    with pytest.raises(DataError, match="may be names or data"):
        read(path)
    (path := tmp_path / "stray.tsv").write_text("l\tt\n" + '0\t"he said\n1\tword\n0\tfive inch 5"\n1\tother\n' * 5)
    with pytest.raises(DataError, match="could each be a row"):
        read(path, text="t", label="l")
    assert FeatureSelector().fit(read(path, text="t", label="l", quote="")).n_samples_ == 20
    (path := tmp_path / "codes.csv").write_text("l,t\n01,aa\n1,bb\n2,cc\n")
    assert FeatureSelector().fit(read(path, text="t", label="l")).classes_.tolist() == ["01", "1", "2"]


def test_reading_ahead_keeps_the_order_and_leaves_no_thread(tmp_path):
    paths, X, _ = write_table(tmp_path, files=9, rows=5)
    close(stacked(read(paths, label="target")), X)
    next(iter(read(paths)))
    paths[4].write_text(paths[4].read_text() + "1,2,oops,4,5,6\n")
    with pytest.raises(DataError, match=r"table4\.csv, row 7, column 'c2'"):
        PCA().fit(read(paths))
    assert "dimred-reader" not in [thread.name for thread in threading.enumerate()]


def test_dask_without_a_cluster(capsys):
    X = correlated(200, 30)
    with dask.config.set(scheduler="threads"):
        assert_promise(PCA(3, svd_solver="lanczos", verbose=True).fit(dask.array.from_array(X, chunks=(70, 30))), X)
    assert "chunks" in capsys.readouterr().err
