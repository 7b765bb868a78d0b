"""Text beside scikit-learn: counting in one process, and whole jobs from a file."""

from __future__ import annotations

import json
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from dimred_gpu import BagOfWords

from . import data
from .command import SELECT, SELECT_SCRIPT
from .harness import Case, Row, Timer
from .processes import DIMRED, best, run

_COLUMNS = ["--text", "2", "--no-header", "--json", "--quiet"]
_CYRILLIC = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", "абцдефгхийклмнопярстувшжызАБЦДЕФГХИЙКЛМНОПЯРСТУВШЖЫЗ"
)
_TOPICS_SCRIPT = """
import sys
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
X = TfidfVectorizer().fit_transform(line.split("\\t")[1] for line in open(sys.argv[1]))
print(*X.shape, TruncatedSVD(100).fit(X).explained_variance_ratio_.sum())
"""


def documents(size: int, seed: int, is_cyrillic: bool = False) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        data.write_texts(path := Path(folder, "posts.tsv"), size * 5 // 9 if is_cyrillic else size, seed)
        texts = [line.split("\t")[1] for line in path.read_text().splitlines()]
    return [text.translate(_CYRILLIC) for text in texts] if is_cyrillic else texts


def _count(size: int, seed: int, is_cyrillic: bool = False, longest: int = 1) -> Row:
    texts, timer = documents(size, seed, is_cyrillic), Timer()
    BagOfWords().fit(texts)  # loading the kernels is in the whole-process rows
    seconds, ours = timer.best(lambda: BagOfWords(ngram_range=(1, longest)).fit_transform(texts))
    peer_seconds, theirs = timer.best(lambda: CountVectorizer(ngram_range=(1, longest)).fit_transform(texts))
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    name = f"BagOfWords, {megabytes:.0f} MB{' in Cyrillic' * is_cyrillic}{' with bigrams' * (longest > 1)}"
    return Row("text", name, seconds, "CountVectorizer", peer_seconds, float(abs(ours - theirs).max()))


def _one_document(seed: int) -> Case:
    texts = documents(1, seed)
    short = [" ".join(texts[0].split()[:20])]
    ours, theirs = BagOfWords().fit(texts), CountVectorizer().fit(texts)
    expected = theirs.transform(short)
    return Case(
        "BagOfWords.transform, 1,000 calls with 20 words",
        lambda: [ours.transform(short) for _ in range(1000)],
        {"CountVectorizer": lambda: [theirs.transform(short) for _ in range(1000)]},
        lambda results: float(abs(results[-1] - expected).max()),
    )


def _job(command: list[str], script: str, peer: str, size: int, seed: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        data.write_texts(path := Path(folder, "posts.tsv"), size, seed)
        ours, theirs = best(2, *DIMRED, command[0], path, *command[1:]), run(sys.executable, "-c", script, path)
        name = f"dimred {command[0]}, {path.stat().st_size / 1e6:,.0f} MB of text"
    found, (rows, words, *kept) = json.loads(ours.output), map(float, theirs.output.split())
    if (found["n_samples"], found["n_features"]) != (rows, words):
        raise RuntimeError("the two found different rows or words")
    note = f"The peer peaks at {theirs.peak_bytes / 1e6:,.0f} MB."
    if kept:
        note += f" We keep {np.sum(found['explained_variance_ratio']):.2%} of the variance, and it {kept[0]:.2%}."
    return Row("text", name, ours.seconds, peer, theirs.seconds, peak_bytes=ours.peak_bytes, note=note)


def _within_memory(size: int, seed: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        data.write_texts(path := Path(folder, "posts.tsv"), size // 10, seed)
        content = path.read_bytes()
        with path.open("ab") as file:
            file.writelines([content] * 9)
        ours = run(*DIMRED, "select", path, *SELECT, "--memory", "1GB")
    name = f"dimred select --memory 1GB, {len(content) / 1e5:,.0f} MB of text"
    return Row("text", name, ours.seconds, peak_bytes=ours.peak_bytes)


def cases(options: Namespace) -> Iterator[tuple[str, Callable[[], Case | Row]]]:
    seed, small, large = options.seed, int(5e7 * options.scale), int(3e8 * options.scale)
    yield "count words", partial(_count, small, seed)
    yield "count bigrams", partial(_count, small, seed, longest=2)
    yield "count cyrillic", partial(_count, small, seed, is_cyrillic=True)
    yield "one document", partial(_one_document, seed)
    yield "select", partial(_job, ["select", *SELECT], SELECT_SCRIPT, "CountVectorizer + chi2", large, seed)
    topics = ["pca", "-k", "100", *_COLUMNS]
    yield "topics", partial(_job, topics, _TOPICS_SCRIPT, "TfidfVectorizer + TruncatedSVD", large, seed)
    yield "memory", partial(_within_memory, 10 * large, seed)
