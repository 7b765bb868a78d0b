"""Cross-validated accuracy of multinomial naive Bayes for a whole ladder of k, in one test pass a fold."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from .. import _backend as backend
from .._backend import Array, beside, namespace, to_host
from .._data.folds import Split, Subset, in_training_rows
from .._data.source import Source
from .._errors import DataError
from .._summaries.block import Block
from .._summaries.centre import size_of
from .._summaries.classes import encode
from .._summaries.counts import ClassCounts, class_sizes
from .ranking import Ranking

_RUNGS_PER_DOUBLING = 2


def ladder(most: int) -> np.ndarray:
    """1, 2, 3, 4, 6, 8, 11, 16 and so on, ending at `most`."""
    rungs = np.rint(2 ** (np.arange(_RUNGS_PER_DOUBLING * most.bit_length()) / _RUNGS_PER_DOUBLING))
    return np.unique(np.append(rungs[rungs < most], most)).astype(np.int64)


def accuracies(source: Source, splits: list[Split], rungs: np.ndarray, rank: Callable[[Source], Ranking]) -> np.ndarray:
    """Folds x rungs. Each fold ranks the features from its own training rows."""
    table = []
    for fold, split in enumerate(splits):
        train = Subset(source, split.train, compact=False)
        with in_training_rows(fold):
            ranking = rank(train)
        model = to_host(train.reduce(_totals_of))
        order = to_host(ranking.order)
        ends = np.minimum(rungs, max(ranking.allowed, 1))
        steps = [np.sort(order[start:stop]) for start, stop in pairwise([0, *ends])]
        smoothed = [model.counts[:, columns] + 1 for columns in steps]
        # With a last column of ones, one product also gives each row's number of words.
        factors = [np.column_stack([np.log(counts).T, np.ones(counts.shape[1])]) for counts in smoothed]
        normalisers = np.log(np.cumsum([counts.sum(axis=1) for counts in smoothed], axis=0))
        with np.errstate(divide="ignore"):
            prior = np.log(model.sizes / model.sizes.sum())
        test = Subset(source, split.test, compact=True)
        arguments = (model.classes, prior, steps, factors, normalisers)
        correct, weight = test.reduce(_correct, *arguments) or (0, 0)
        if not weight:
            raise DataError("A fold has no test rows of any weight. Use fewer folds.")
        table.append(to_host(correct) / weight)
    return np.array(table)


def _totals_of(block: Block) -> ClassCounts:
    """Like the counts of rows, but summing the values."""
    X, weights = block.X, block.weights
    values = backend.values_of(X)
    xp = namespace(values)
    if values.dtype != xp.bool and bool(xp.any(values < 0)):
        raise DataError("k='cv' scores naive Bayes on counts, but X has negative values. Choose another k.")
    classes, codes = encode(block.y)
    codes = beside(codes, X)
    totals = backend.sum_by_class(X, None, codes, len(classes), weights).table
    return ClassCounts(classes, class_sizes(codes, len(classes), weights), totals, *size_of(X, weights), None, False)


def _correct(
    block: Block, classes: Array, prior: Array, steps: list[Array], factors: list[Array], normalisers: Array
) -> tuple[Array, float]:
    """The weight of the rows classified correctly at each rung, and of all the rows."""
    xp, rows = namespace(prior), block.X.shape[0]
    seen, codes = encode(block.y)
    known = {label: code for code, label in enumerate(to_host(classes).tolist())}
    truth = beside(np.array([known.get(label, -1) for label in seen.tolist()])[to_host(codes)], prior)
    weights = xp.ones(rows, dtype=xp.float64, device=prior.device) if block.weights is None else block.weights
    evidence = xp.zeros((rows, prior.shape[0] + 1), dtype=xp.float64, device=prior.device)
    correct = []
    for rung, (columns, factor) in enumerate(zip(steps, factors, strict=True)):
        if columns.shape[0]:
            evidence += backend.times(backend.take_columns(block.X, columns), None, factor)
        guesses = xp.argmax(evidence[:, :-1] - evidence[:, -1:] * normalisers[rung, :] + prior, axis=1)
        correct.append(xp.sum(xp.where(guesses == truth, weights, xp.zeros_like(weights))))
    return xp.stack(correct), float(xp.sum(weights))
