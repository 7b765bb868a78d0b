"""How well a simple model does on the best k features, cross-validated for a whole ladder of k at once.

Word counts are judged by multinomial naive Bayes, other features by linear discriminant analysis, and numeric targets
by ridge regression. Each fold ranks the features from its own training rows.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy.linalg

from .. import _backend as backend
from .._backend import Array, beside, namespace, to_host
from .._backend.protocol import NEGATIVE
from .._data.folds import Subset, in_training_rows, splits_of
from .._data.source import Source
from .._errors import DataError, Option, ParameterError
from .._parameters import is_among
from .._settings import Settings
from .._summaries import Classes, Moments, PresenceCounts, Target, ValueSums
from .._summaries.block import Block
from .._summaries.block_moments import scatter_of
from .._summaries.classes import union
from .._summaries.outcomes import Outcome, outcome_of
from .._summaries.presence import presence_of
from .._summaries.sums import sums_of
from .ranking import Ranking
from .splits import block_columns, measurements
from .summarising import Scoring
from .table import Statistics, Table, check_varies, without_empty_classes

_RUNGS_PER_DOUBLING = 2
_MOST_LINEAR = 2048  # features; the linear models need their covariance matrix
_LINEAR_BYTES = 64  # for each of its cells


def _ladder(most: int) -> np.ndarray:
    """1, 2, 3, 4, 6, 8, 11, 16 and so on, ending at `most`."""
    rungs = np.rint(2 ** (np.arange(_RUNGS_PER_DOUBLING * most.bit_length()) / _RUNGS_PER_DOUBLING))
    return np.unique(np.append(rungs[rungs < most], most)).astype(np.int64)


def cross_validate(
    source: Source, summary: Statistics, scoring: Scoring, rank: Callable[[Table], Ranking], cv: object, groups: object
) -> tuple[np.ndarray, np.ndarray]:
    """The k that were tried; and for each fold and k, the accuracy, or R² against the variance of all of y."""
    y, usable = summary.y, max(rank(scoring.table(summary, source.schema)).usable, 1)
    if isinstance(y, Classes) and y.multilabel:
        raise ParameterError(Option("k", "cv"), " needs one class a row. Choose another ", Option("k"), ".")
    is_words = isinstance(y, Classes) and _holds_words(source, summary, scoring)
    rungs = _ladder(usable if is_words else min(usable, _MOST_LINEAR))
    if not is_words:
        needed, remedy = _LINEAR_BYTES * int(rungs[-1]) ** 2, ("Choose another ", Option("k"), ".")
        source.settings.require_memory(needed, source.place, Option("k", "cv"), remedy)
    scores = []
    for fold, split in enumerate(splits_of(cv, source, groups, stratify=isinstance(y, Classes))):
        train, test = Subset(source, split.train, compact=False), Subset(source, split.test, compact=True)
        with in_training_rows(fold):
            trained = scoring.summarised(train)[1]
            check_varies(trained.y)
            ranking = rank(Table(trained, scoring.class_weight))
        ends = np.minimum(rungs, max(ranking.allowed, 1))
        judge = _naive_bayes if is_words else _linear_model
        totals, weight = judge(train, test, to_host(ranking.order)[: ends[-1]], ends, scoring) or (0, 0)
        if not weight:
            raise DataError("A fold has no test rows of any weight. Use fewer folds.")
        scores.append(to_host(totals) / weight)
    return rungs, 1 - np.array(scores) / y.variance if isinstance(y, Target) else np.array(scores)


def _holds_words(source: Source, summary: Statistics, scoring: Scoring) -> bool:
    if not isinstance(summary, PresenceCounts) or summary.thresholds is not None:
        summary = source.reduce(presence_of, None, False, source.settings.quiet)
    assert isinstance(summary, PresenceCounts)
    is_declared = source.schema.vectorizer is not None or is_among(scoring.threshold, ["nonzero"])
    return not (summary.kinds & NEGATIVE).any() and (is_declared or not len(measurements(summary)))


def _naive_bayes(
    train: Source, test: Source, best: np.ndarray, ends: np.ndarray, scoring: Scoring
) -> tuple[Array, float] | None:
    sums = without_empty_classes(train.reduce(sums_of, False, train.settings.quiet))
    assert isinstance(sums, ValueSums)
    y, totals = sums.y, sums.about(np.zeros_like(sums.shift)).table
    steps = [np.sort(best[start:stop]) for start, stop in pairwise([0, *ends])]
    smoothed = [totals[:, columns] + 1 for columns in steps]
    # With a last column of ones, one product also gives each row's number of words.
    factors = [np.column_stack([np.log(counts).T, np.ones(counts.shape[1])]) for counts in smoothed]
    normalisers = np.log(np.cumsum([counts.sum(axis=1) for counts in smoothed], axis=0))
    return test.reduce(_naive_bayes_hits, y, np.log(y.sizes / y.weight), steps, factors, normalisers)


def _naive_bayes_hits(
    block: Block, y: Classes, prior: Array, steps: list[Array], factors: list[Array], normalisers: Array
) -> tuple[Array, float]:
    xp, (judge, weight) = namespace(prior), _judge_of(block, y)
    evidence = xp.zeros((block.X.shape[0], prior.shape[0] + 1), dtype=xp.float64, device=prior.device)
    hits = []
    for rung, (columns, factor) in enumerate(zip(steps, factors, strict=True)):
        if columns.shape[0]:
            evidence += backend.times(block_columns(block.X, columns), None, factor)
        hits.append(judge(evidence[:, :-1] - evidence[:, -1:] * normalisers[rung, :] + prior))
    return xp.stack(hits), weight


def _linear_model(
    train: Source, test: Source, best: np.ndarray, ends: np.ndarray, scoring: Scoring
) -> tuple[Array, float] | None:
    """On standardised features, with a ridge of 1. One Cholesky factor in order of merit serves every k."""
    columns, positions = np.sort(best), np.argsort(np.argsort(best))
    moments, sums = to_host(train.reduce(_moments_of, columns, scoring.criterion.numeric))
    sums = without_empty_classes(sums)
    assert isinstance(sums, ValueSums)
    y, scatter, mean = sums.y, moments.scatter, moments.centre.mean
    ridge = np.where(moments.squares > 0, moments.squares / y.weight, 1)
    if isinstance(y, Target):
        wanted = (sums.table[1] - sums.totals * (y.sum / y.weight))[:, None]
    else:
        gaps = (sums.table / y.sizes[:, None] - sums.totals / y.weight).T
        scatter, wanted = scatter - gaps * y.sizes @ gaps.T, gaps * y.weight
    root = np.linalg.cholesky((scatter + np.diag(ridge))[np.ix_(positions, positions)])
    halfway = scipy.linalg.solve_triangular(root, wanted[positions], lower=True)
    models = []
    for end in ends:
        slopes = np.zeros_like(wanted)
        slopes[positions[:end]] = scipy.linalg.solve_triangular(root[:end, :end].T, halfway[:end])
        if isinstance(y, Target):
            intercept = y.shift + y.sum / y.weight
        else:
            intercept = np.log(y.sizes / y.weight) - (gaps * slopes).sum(axis=0) / 2
        models.append((slopes, mean @ slopes - intercept))
    return test.reduce(_linear_results, y, columns, models)


def _moments_of(block: Block, columns: Array, numeric: bool) -> tuple[Moments | None, ValueSums]:
    block = block._replace(X=block_columns(block.X, columns))
    return scatter_of(block), sums_of(block, numeric, Settings())


def _linear_results(block: Block, y: Outcome, columns: Array, models: list[tuple[Array, Array]]) -> tuple[Array, float]:
    X, (judge, weight) = block_columns(block.X, columns), _judge_of(block, y)
    return namespace(columns).stack([judge(backend.times(X, None, *model)) for model in models]), weight


def _judge_of(block: Block, trained: Outcome) -> tuple[Callable[[Array], Array], float]:
    """A function of a model's outputs that sums the weight of its hits, or its squared errors; and all the weight."""
    xp = namespace(backend.values_of(block.X))
    weights = beside(np.ones(block.X.shape[0]), block.X) if block.weights is None else block.weights
    y, codes = outcome_of(block, isinstance(trained, Target))
    if isinstance(trained, Target) or isinstance(y, Target):
        targets = beside(block.y, weights)
        return lambda outputs: xp.sum(weights * (outputs[:, 0] - targets) ** 2), y.weight
    classes, known, met = union(to_host(trained.labels), y.labels)
    lines = np.full(len(classes), -1)
    lines[known] = np.arange(len(known))
    truth = beside(lines[met][codes], weights)
    return lambda outputs: xp.sum(xp.where(xp.argmax(outputs, axis=1) == truth, weights, 0.0)), y.weight
