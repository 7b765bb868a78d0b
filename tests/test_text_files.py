"""Texts in files give what scikit-learn's vectorizers give for the same texts in memory."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from sklearn import decomposition
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

from dimred_gpu import PCA, BagOfWords, DataError, FeatureSelector, Notice, ParameterError, load, save
from dimred_gpu._cli import main
from dimred_gpu._data import texts as text_batches
from dimred_gpu._data.checkpoint import Checkpoint
from dimred_gpu.io import read

random = np.random.default_rng(0)
LABELS = random.integers(3, size=240)
TEXTS = [" ".join(f"w{rank % 90 + 5 * label}" for rank in random.zipf(1.4, random.integers(25))) for label in LABELS]
NEW = ["w1 w7 w7 unknown", "w12 w3", "w2"]


def hashing(**options):
    return HashingVectorizer(n_features=64, alternate_sign=False, norm=None, **options)


PEERS = {
    "tf-idf": ({"tfidf": True}, TfidfVectorizer()),
    "sublinear bigrams": (
        {"tfidf": True, "sublinear_tf": True, "ngram_range": (1, 2), "min_df": 3},
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=3),
    ),
    "given words": ({"tfidf": True, "vocabulary": ["w7", "no", "w1"]}, TfidfVectorizer(vocabulary=["w7", "no", "w1"])),
    "most frequent": ({"max_features": 25}, CountVectorizer(max_features=25)),
    "hashed": ({"n_features": 64}, hashing()),
    "hashed tf-idf": ({"n_features": 64, "tfidf": True}, make_pipeline(hashing(), TfidfTransformer())),
}


def write(path, texts, labels):
    path.write_text(
        "".join(
            json.dumps({"topic": np.asarray(y).item(), "body": x}) + "\n" for x, y in zip(texts, labels, strict=True)
        )
    )
    return path


@pytest.fixture
def shards(tmp_path):
    return [write(tmp_path / f"{at}.jsonl", TEXTS[at : at + 80], LABELS[at : at + 80]) for at in (0, 80, 160)]


def posts(paths, vectorizer=None, max_memory=None, **options):
    return read(
        paths, label="topic", text="body", vectorizer=vectorizer or BagOfWords(**options), max_memory=max_memory
    )


def assert_is_pca_of(model, peer):
    exact = decomposition.PCA(2, svd_solver="full").fit(peer.fit_transform(TEXTS).toarray())
    np.testing.assert_allclose(model.explained_variance_, exact.explained_variance_, rtol=1e-8)
    np.testing.assert_allclose(model.transform(NEW), exact.transform(peer.transform(NEW).toarray()), atol=1e-6)


@pytest.mark.parametrize("case", PEERS)
def test_values_models_and_model_files(case, shards, tmp_path):
    options, peer = PEERS[case]
    dataset, expected = posts(shards, **options), peer.fit_transform(TEXTS).toarray()
    with warnings.catch_warnings(action="ignore", category=Notice):
        for blocks in ([X for X, _ in dataset], [batch.X for batch in dataset.batches()]):
            np.testing.assert_allclose(scipy.sparse.vstack(blocks).toarray(), expected, rtol=1e-14)
    save(PCA(2).fit(dataset), tmp_path / "model")
    assert_is_pca_of(model := load(tmp_path / "model"), peer)
    names = model.vectorizer_.get_feature_names_out().tolist()
    assert model.feature_names_in_.tolist() == dataset.get_feature_names_out().tolist() == names

    # New files are counted and weighted as the model's were, whether or not they are told how.
    for given in ({}, options, {"vectorizer": model.vectorizer_}):
        with warnings.catch_warnings(action="ignore", category=Notice):
            reduced = np.asarray(model.transform(posts(write(tmp_path / "new.jsonl", NEW, [0] * 3), **given)))
        np.testing.assert_allclose(reduced, model.transform(NEW), atol=1e-12)


@pytest.mark.parametrize("case", ["tf-idf", "most frequent", "hashed tf-idf"])
def test_selection(case, shards):
    options, peer = PEERS[case]
    ours, X = FeatureSelector(k=5).fit(posts(shards, **options)), peer.fit_transform(TEXTS)
    theirs = FeatureSelector(k=5, threshold="nonzero").fit(X, LABELS)
    np.testing.assert_allclose(ours.scores_, theirs.scores_, atol=1e-14)
    np.testing.assert_allclose(ours.transform(TEXTS).toarray(), theirs.transform(X).toarray(), rtol=1e-14)


def test_in_float32(shards, tmp_path):
    save(PCA(2).fit(posts(shards, tfidf=True, dtype=np.float32)), tmp_path / "model")
    model, X = load(tmp_path / "model"), TfidfVectorizer().fit_transform(TEXTS).toarray()
    expected = decomposition.PCA(2, svd_solver="full").fit_transform(X)
    for reduced in (model.transform(TEXTS), np.asarray(model.transform(posts(shards)))):
        assert reduced.dtype == np.float32
        np.testing.assert_allclose(reduced, expected, atol=1e-4)


def test_on_a_cluster(shards):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        cluster.get_client() as client,
    ):
        for options, peer in (PEERS["tf-idf"], PEERS["hashed tf-idf"]):
            assert_is_pca_of(PCA(2).fit(posts(shards, **options).on(client)), peer)


def test_a_resumed_job_counts_only_what_is_left(shards, tmp_path, monkeypatch):
    calls, count = [], text_batches.count_terms

    def failing_once(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return count(*arguments)

    def job():
        with Checkpoint(tmp_path / "progress", "topics") as checkpoint:
            return PCA(2).fit(replace(posts(shards, tfidf=True), checkpoint=checkpoint, readers=0))

    monkeypatch.setattr(text_batches, "count_terms", failing_once)
    with pytest.raises(KeyboardInterrupt):
        job()
    model = job()
    assert len(calls) == 4
    assert_is_pca_of(model, TfidfVectorizer())


def test_weights_merge_only_if_they_were_learnt_once(shards):
    def part(shard, **options):
        return PCA(2, svd_solver="covariance_eigh").fit(posts(shard, **options))

    for options in ({"tfidf": True}, PEERS["hashed tf-idf"][0], PEERS["given words"][0]):
        with pytest.raises(ParameterError, match="learnt from only part"):
            part(shards[0], **options).merge(part(shards[1], **options))
    with pytest.raises(ParameterError, match="learnt from only part"):
        part(shards[0], tfidf=True).partial_fit(posts(shards[1]))
    with pytest.raises(ParameterError, match=r"different ways \(tfidf\)"):
        part(shards[0], tfidf=True).merge(part(shards[1]))
    with pytest.raises(DataError, match="max_features"):
        part(shards[0], max_features=25).merge(part(shards[1], max_features=25))

    shared = posts(shards, tfidf=True).fit_vectorizer()
    merged = part(shards[0], vectorizer=shared).merge(part(shards[1], vectorizer=shared))
    assert_is_pca_of(merged.partial_fit(posts(shards[2], shared)), TfidfVectorizer())
    assert_is_pca_of(part(shards[:2], n_features=64).merge(part(shards[2], n_features=64)), hashing())


def test_selectors_merge_before_the_most_frequent_words_are_chosen(shards, tmp_path):
    save(FeatureSelector(k=5).fit(posts(shards[0], max_features=25)), tmp_path / "first", statistics=True)
    merged = load(tmp_path / "first").partial_fit(posts(shards[1:]))
    counter = CountVectorizer(max_features=25)
    np.testing.assert_allclose(merged.scores_, FeatureSelector().fit(counter.fit_transform(TEXTS), LABELS).scores_)
    assert merged.feature_names_in_.tolist() == counter.get_feature_names_out().tolist()


def test_a_model_of_the_first_release_keeps_its_own_words(tmp_path):
    model = load(Path(__file__).parent / "format_1/command_text_pca.dimred")
    word = model.feature_names_in_[0]
    new = [f"{word}\u0301", f"{word}中文 {word}"]  # by today's rules, the first has no known word and the second two
    counts = CountVectorizer(vocabulary=model.feature_names_in_).transform(new).toarray()
    assert counts[:, 0].tolist() == [1, 1]
    expected = (counts - model.mean_) @ model.components_.T
    for rows in (new, posts(write(tmp_path / "new.jsonl", new, [0, 0]))):
        np.testing.assert_allclose(np.asarray(model.transform(rows)), expected, atol=1e-12)


def test_a_model_of_the_first_release_takes_more_texts(tmp_path):
    old = Path(__file__).parent / "format_1/command_select.dimred"
    new = write(tmp_path / "new.jsonl", ["goal\u0301 goal中文"] * 2, ["sport"] * 2)
    continued = load(old).partial_fit(posts(new))
    assert "goal中文" in continued.feature_names_in_
    with pytest.raises(ParameterError, match="word rules") as refusal:
        load(old).merge(FeatureSelector().partial_fit(posts(new)))
    remedy = {"token_pattern": CountVectorizer().token_pattern}
    assert f"token_pattern={remedy['token_pattern']!r}" in str(refusal.value)
    merged = load(old).merge(FeatureSelector().partial_fit(posts(new, **remedy)))
    np.testing.assert_array_equal(merged.counts_, continued.counts_)


def test_many_rows_with_no_known_word_are_reported(shards, tmp_path):
    model = PCA(2).fit(posts(shards))
    with pytest.warns(Notice, match="2 of 5 rows have no word that the model knows"):
        np.asarray(model.transform(posts(write(tmp_path / "new.jsonl", [*NEW, "你好", "bonjour"], [0] * 5))))


@pytest.mark.parametrize(
    "model", [FeatureSelector(k=5, max_memory="10MB"), PCA(2, max_memory="10MB")], ids=["select", "pca"]
)
def test_a_vocabulary_that_outgrows_the_memory_is_refused_with_a_remedy(model, tmp_path):
    texts = [" ".join(f"w{row}x{word}" for word in range(30)) for row in range(2000)]
    path = write(tmp_path / "unique.jsonl", texts, np.arange(2000) % 2)
    with pytest.raises(ParameterError, match=r"has grown to .* after [\d]{3} texts") as refusal:
        model.fit(posts(path, max_memory="10MB"))
    width = int(str(refusal.value).partition("n_features=")[2].split(",")[0])
    assert model.fit(posts(path, max_memory="10MB", n_features=width)).n_features_in_ == width


def test_too_many_words_for_the_solver_are_refused_with_a_remedy(tmp_path):
    texts = [" ".join(f"w{rank}" for rank in ranks) for ranks in np.random.default_rng(1).zipf(1.1, (2000, 30)) % 9000]
    path, model = write(tmp_path / "many.jsonl", texts, [0] * 2000), PCA(2, max_memory="10MB")
    with pytest.raises(ParameterError, match="Finding 2 components") as refusal:
        model.fit(posts(path))
    width = int(str(refusal.value).partition("max_features=")[2].rstrip("."))
    assert model.fit(posts(path, max_features=width)).n_features_in_ == width


def test_a_pipeline_names_its_best_words():
    texts, labels = ["late goal", "goal stood", "late vote", "vote stood"], [0, 0, 1, 1]
    for step, expected in ((FeatureSelector(k=2), ["goal", "vote"]), (PCA(1), ["goal", "vote"])):
        pipeline = make_pipeline(BagOfWords(), step).fit([*texts, "goal goal", "vote vote"], [*labels, 0, 1])
        assert sorted(step.top_features(2, pipeline[0].get_feature_names_out()).ravel()) == expected


def test_the_command_turns_compressed_shards_into_topic_vectors(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("shards").mkdir()
    for shard, first in enumerate(range(0, len(TEXTS), 20)):
        with pa.output_stream(f"shards/{shard}.jsonl.zst") as file:
            for row in range(first, first + 20):
                file.write(json.dumps({"id": f"d{row}", "text": TEXTS[row]}).encode() + b"\n")
    fit = "pca shards/*.jsonl.zst --text text -k 2 --keep id --reduced topics.parquet -o topics.dimred"
    for flags, peer in (("--counts", CountVectorizer()), ("", TfidfVectorizer())):
        assert main(f"{fit} {flags}".split()) == 0
        topics = pq.read_table("topics.parquet").to_pydict()
        assert topics.pop("id") == [f"d{row}" for row in range(len(TEXTS))]
        expected = decomposition.PCA(2, svd_solver="full").fit_transform(peer.fit_transform(TEXTS).toarray())
        np.testing.assert_allclose(np.column_stack([*topics.values()]), expected, atol=1e-4)

    Path("new.jsonl").write_text('{"text": "w1 w2"}\n{"text": "\\u4f60\\u597d"}\n')
    assert main(["apply", "topics.dimred", "new.jsonl", "-o", "new.csv"]) == 0
    assert "1 of 2 rows have no word that the model knows" in capsys.readouterr().err


def test_hindi_words_are_selected_whole(tmp_path):
    texts = ["किसान खेत में है", "किसान बाज़ार में है", "खिलाड़ी खेत में है", "खिलाड़ी बाज़ार में है"]
    selector = FeatureSelector(k=2).fit(posts(write(tmp_path / "hindi.jsonl", texts, [0, 0, 1, 1])))
    assert selector.get_feature_names_out().tolist() == [texts[0].split()[0], texts[2].split()[0]]
    assert selector.scores_[selector.get_support()].tolist() == pytest.approx([1, 1])
