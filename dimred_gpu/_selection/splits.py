"""Which columns are measurements, and the threshold at which each says most about y."""

from __future__ import annotations

import numpy as np

from .. import _backend as backend
from .._backend import Array, Matrix, Sparse, beside, namespace, place_of, to_host, working_on
from .._backend.protocol import EDGES, FRACTIONAL, LARGE, NEGATIVE, SMALL
from .._data.folds import RowSet
from .._data.source import Source
from .._settings import Settings
from .._summaries import PresenceCounts, Splits, Target
from .._summaries.block import Block, reads_in_place
from .._summaries.centre import sample_shares
from .._summaries.presence import presence_of
from .ranking import rounded
from .table import ClassWeight, Table

_SAMPLE = 4096  # rows from which the quantiles are taken
_CELLS = 2**22  # of the sample, and of the table of candidates, for the columns that are tried together
_CELL_BYTES = 128
_VOCABULARY = 100  # columns; in fewer, large counts are more likely to be amounts than words


def measurements(counts: PresenceCounts) -> np.ndarray:
    """The columns of which presence says too little. A column of 0 and 1 never is one.

    Small whole numbers that are mostly zero are counts. A common word can look like a measurement, and so can a
    word's tf-idf weight, so for those it matters whether most of the other columns look like words.
    """
    columns = np.flatnonzero(counts.kinds)
    kinds, share = counts.kinds[columns], counts.frequency[columns] / counts.y.weight
    is_whole, is_weight, is_rare = kinds & (NEGATIVE | FRACTIONAL) == 0, kinds & (SMALL | LARGE) == 0, share <= 0.5
    is_word, is_always_large = is_rare & (kinds == SMALL), ~is_rare & (kinds == LARGE)

    def is_usual(mask: np.ndarray) -> bool:
        return 2 * int(np.count_nonzero(mask)) > len(columns)

    if is_usual(is_weight & (share <= 0.05)):
        is_word |= is_weight & (share <= 0.98)
    # The counts of genes are mostly rare too, but many of them are large in every row.
    elif np.count_nonzero(is_always_large) < max(20, len(columns) / 50) and is_usual(
        is_whole & is_rare if len(columns) >= _VOCABULARY else is_word
    ):
        is_word = is_whole & ~is_always_large
    return columns[~is_word]


def best_splits(source: Source, counts: PresenceCounts, columns: np.ndarray, class_weight: ClassWeight) -> Splits:
    """The source is held, and `counts` are its own."""
    rows, max_memory = _sampled_rows(source), source.settings.max_memory
    cells = min(_CELLS, max_memory // _CELL_BYTES) if max_memory else _CELLS
    step = max(1, cells // max(len(rows.listed), counts.y.lines * EDGES))
    parts = []
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        chosen = range(some[0], some[-1] + 1) if some[-1] - some[0] < len(some) else some
        edges = _edges(np.concatenate(source.reduce(_sample_of, rows, chosen)))
        job = _candidates_in_place if isinstance(chosen, range) and not source.sparse else _candidates_of
        parts.append(_best_of(source.reduce(job, chosen, edges, isinstance(counts.y, Target)), class_weight))
    table, frequency, thresholds = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
    return Splits(columns, PresenceCounts(counts.y, table, frequency, counts.kinds[columns], thresholds))


def _best_of(candidates: PresenceCounts, class_weight: ClassWeight) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert candidates.thresholds is not None
    with working_on(place_of(candidates.table)):
        table = Table(candidates, class_weight)
        gains = to_host(rounded(table.scores(table.gain))).reshape(-1, EDGES)
        best = np.arange(1, len(gains) + 1) * EDGES - 1 - gains[:, ::-1].argmax(axis=1)  # the highest of equals
        counts = table.xp.take(candidates.table, beside(best, candidates.table), axis=1)
    return to_host(counts), candidates.frequency[best], candidates.thresholds[best]


def _sampled_rows(source: Source) -> RowSet:
    """They depend on the rows and their weights alone, never on how those are cut into blocks."""
    shares = sample_shares(_SAMPLE)
    if (weights := source.reduce(_weights_of)) is None:
        return RowSet(range(source.rows) if source.rows <= _SAMPLE else (shares * source.rows).astype(np.int64))
    running = np.cumsum(np.concatenate(weights))
    is_all = running[-1] <= _SAMPLE and not (running % 1).any()
    return RowSet(running.searchsorted(np.arange(running[-1]) if is_all else shares * running[-1], side="right"))


def _edges(sample: np.ndarray) -> np.ndarray:
    """For each column, a threshold after each of its values if it has few, or else after each quantile."""
    values = np.array(sample.T, float, order="C")
    values.sort(axis=1)
    width, rows = values.shape
    ends_run = np.ones(values.shape, bool)
    np.not_equal(values[:, :-1], values[:, 1:], out=ends_run[:, :-1])
    distinct = np.count_nonzero(ends_run, axis=1)
    # A value that repeats, such as zero, counts for one quantile's worth of rows at most.
    most, counted = -(-rows // (EDGES + 1)), np.ones(values.shape, bool)
    np.not_equal(values[:, :-most], values[:, most:], out=counted[:, :-most])
    counted[distinct <= EDGES + 1] = ends_run[distinct <= EDGES + 1]
    totals = np.count_nonzero(counted, axis=1)[:, None]
    ranks = (np.arange(1, EDGES + 1) * totals - 1) // (EDGES + 1)
    picked, ends = np.flatnonzero(counted)[totals.cumsum(axis=0) - totals + ranks], np.flatnonzero(ends_run)
    last = ends[ends.searchsorted(picked)]
    lower, upper = values.take(last), values.take(last + (last % rows < rows - 1))
    halfway = lower / 2 + upper / 2
    edges = np.where((lower == 0) | (halfway >= upper) | (halfway < lower), lower, halfway)
    edges[distinct == 1, 0] = np.nextafter(values[distinct == 1, 0], -np.inf)  # rows outside the sample may be lower
    return edges.reshape(width, EDGES)


def block_columns(X: Matrix, columns: Array | range) -> Matrix:
    """The given ascending columns of a block that is known to be finite."""
    if len(columns) == X.shape[1] if isinstance(columns, range) else columns.shape[0] == X.shape[1]:
        return X
    if isinstance(columns, range):
        if not isinstance(X, Sparse):
            return X[:, columns.start : columns.stop]
        columns = beside(np.arange(columns.start, columns.stop), X)
    return backend.take_columns(X, columns) if isinstance(X, Sparse) else namespace(X).take(X, columns, axis=1)


@reads_in_place
def _weights_of(block: Block) -> list[np.ndarray] | None:
    return None if block.weights is None else [to_host(block.weights)]


@reads_in_place
def _sample_of(block: Block, rows: RowSet, columns: Array | range) -> list[np.ndarray]:
    X, within = block.X, rows.listed_within(block.start, block.start + block.X.shape[0])
    if not len(within):
        return []
    if isinstance(columns, range) and not isinstance(X, Sparse):
        return [to_host(backend.take_rows(block_columns(X, columns), beside(within, X)))]
    sample = block_columns(backend.take_rows(X, beside(within, X)), columns)
    return [to_host(backend.to_dense(sample, namespace(backend.values_of(X)).float64))]


def _candidates_of(block: Block, columns: Array | range, edges: Array, numeric: bool) -> PresenceCounts:
    return presence_of(block._replace(X=block_columns(block.X, columns)), edges, numeric, Settings())


@reads_in_place
def _candidates_in_place(block: Block, columns: range, edges: Array, numeric: bool) -> PresenceCounts:
    return _candidates_of(block, columns, edges, numeric)
