"""Rank the words of 20 Newsgroups by two criteria, and compare ways to decide how many to keep.

See docs/newsgroups.md. Needs the extra `plot` only for --figures.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.stats
from sklearn.datasets import fetch_20newsgroups
from sklearn.naive_bayes import MultinomialNB

from dimred_gpu import BagOfWords, FeatureSelector

CRITERIA = ("impurity", "posterior_variance")
PUBLISHED_CUTS = (1600, 3200)
AUTOMATIC_CUTS = ("knee", 0.8, "cv")


class Corpus(NamedTuple):
    words: np.ndarray
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def accuracy(self, selector: FeatureSelector) -> float:
        """Of naive Bayes on the test posts, from the selector's words alone."""
        return (
            MultinomialNB().fit(selector.transform(self.X), self.y).score(selector.transform(self.X_test), self.y_test)
        )


def load(folder: Path | None) -> Corpus:
    if folder is None:
        train, test = (fetch_20newsgroups(subset=subset) for subset in ("train", "test"))
        bag = BagOfWords()
        X = bag.fit_transform(train.data)
        return Corpus(bag.get_feature_names_out(), X, train.target, bag.transform(test.data), test.target)

    def posts(name: str) -> tuple[Any, np.ndarray]:
        with np.load(folder / name) as arrays:
            return scipy.sparse.load_npz(folder / name), arrays["labels"]

    words = (folder / "vocabulary.txt").read_text(encoding="utf-8").splitlines()
    return Corpus(np.array(words, dtype=object), *posts("train.npz"), *posts("test.npz"))


def selectors_for(corpus: Corpus, criterion: str) -> dict[Any, FeatureSelector]:
    """One for each cut. Only "cv" reads the posts: the others rank its counts again."""
    validated = FeatureSelector(criterion, k="cv").fit(corpus.X, corpus.y)
    return {k: validated if k == "cv" else validated.reselect(k=k) for k in (*PUBLISHED_CUTS, *AUTOMATIC_CUTS, "all")}


def report(corpus: Corpus, criterion: str, selectors: dict[Any, FeatureSelector]) -> None:
    ranked = selectors["all"]
    values = ranked.impurity_ if criterion == "impurity" else ranked.scores_
    print(f"\n{criterion}:", ", ".join(f"{corpus.words[i]} {values[i]:.6f}" for i in ranked.order_[:4]))
    print(f"{'k':>8}{'words':>9}{'share':>8}{'accuracy':>10}")
    for k, selector in selectors.items():
        print(f"{k:>8}{selector.k_:9,}{selector.k_ / len(corpus.words):8.1%}{corpus.accuracy(selector):10.1%}")


def draw(corpus: Corpus, selectors: dict[str, dict[Any, FeatureSelector]], folder: Path) -> None:
    from matplotlib import pyplot

    from dimred_gpu import plot

    folder.mkdir(parents=True, exist_ok=True)
    score_figure, score_axes = pyplot.subplots(2, 2, figsize=(11, 7.5), sharey="row", layout="constrained")
    accuracy_figure, accuracy_axes = pyplot.subplots(1, 2, figsize=(11, 4.2), sharey=True, layout="constrained")
    for (criterion, cuts), panels, ax in zip(selectors.items(), score_axes, accuracy_axes, strict=True):
        _, by_rank = plot.scores(cuts["knee"], names=corpus.words, ax=panels)
        published = [by_rank.axvline(k, color="0.2", linestyle=":", linewidth=1) for k in PUBLISHED_CUTS]
        labels = ["kept", "dropped", f"knee: {cuts['knee'].k_:,}", "published: {:,}, {:,}".format(*PUBLISHED_CUTS)]
        by_rank.legend([*by_rank.get_legend().legend_handles, published[0]], labels, loc="upper right", framealpha=1)

        plot.cv_curve(cuts["cv"], ax=ax).set_title(criterion.replace("_", " "))
        ks = cuts["cv"].cv_k_
        ax.plot(ks, [corpus.accuracy(cuts["cv"].reselect(k=k)) for k in ks], color="tab:orange", label="test posts")
        for k, marker in zip((*PUBLISHED_CUTS, "knee", 0.8), "v^Ds", strict=True):
            ax.plot(cuts[k].k_, corpus.accuracy(cuts[k]), marker, color="0.1", fillstyle="none", label=f"k={k!r}")
        ax.legend(loc="upper left", fontsize="small")
    for figure, name in ((score_figure, "scores"), (accuracy_figure, "accuracy")):
        figure.savefig(folder / f"newsgroups-{name}.png", dpi=90)
        pyplot.close(figure)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="holds train.npz, test.npz and vocabulary.txt; without it, posts are fetched",
    )
    parser.add_argument("--figures", type=Path, help="write two pictures into this folder")
    options = parser.parse_args(arguments)
    try:
        corpus = load(options.folder)
    except (OSError, KeyError, ValueError) as error:
        parser.exit(1, f"Cannot load the newsgroups: {error}\n")

    entropy = scipy.stats.entropy(np.unique_counts(corpus.y).counts, base=2)
    print(f"{len(corpus.y):,} training and {len(corpus.y_test):,} test posts, {len(corpus.words):,} words")
    print(f"Entropy of the classes: {entropy:.6f} bits")
    selectors = {criterion: selectors_for(corpus, criterion) for criterion in CRITERIA}
    for criterion, cuts in selectors.items():
        report(corpus, criterion, cuts)
    if options.figures:
        draw(corpus, selectors, options.figures)


if __name__ == "__main__":
    main()
