"""Files and Dask collections: parts that are summarised one by one, here or on a cluster."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._backend import HOST, to_host
from .._dataset import Batch, Dataset
from .._errors import DataError
from .._inputs.matrix import listed
from .._settings import Settings
from .._summaries.block import Block
from .._summaries.counts import ClassCounts, counts_of
from .._summaries.named import Named
from .arrays import ArraySource
from .base import Job, ReadTargets, Source
from .folding import fold
from .holding import Held, hold
from .tally import Gaps, Tally, column_totals


class _Task(NamedTuple):
    """A job and all that it needs to run on a batch in another process."""

    job: Job
    arguments: tuple[Any, ...]
    row_bytes: int
    gaps: Gaps
    settings: Settings
    read_y: ReadTargets | None
    heavy: bool
    names: np.ndarray | None

    def __call__(self, batch: Batch, start: int | None) -> tuple[Any, Tally]:
        batch, tally = self.gaps.usable(batch)
        if tally.rows == 0:
            return None, tally
        X, words = batch.X, batch.words
        if words is not None and len(words) == 0:  # texts with no words still count as rows
            X, words = scipy.sparse.csr_array((tally.rows, 1)), words.extend_constant(_NO_WORD, 1)
        source = ArraySource(
            X, batch.y, batch.weights, settings=self.settings, read_y=self.read_y, heavy=self.heavy,
            first_row=start, names=self.names,
        )  # fmt: skip
        summary = to_host(source.reduce(self.job, *self.arguments, row_bytes=self.row_bytes))
        tally = tally._replace(stored=source.stored, sparse=source.sparse, device=source.device)
        return summary if words is None or summary is None else Named(words, summary), tally


_NO_WORD = ""  # it occurs in no document, so min_df removes it


class PartSource(Source):
    """Jobs' arguments and results stay on the host; each batch goes to the GPU inside its own task."""

    place = HOST
    device = "cpu"

    def __init__(
        self, dataset: Dataset, settings: Settings, read_y: ReadTargets | None = None, heavy: bool = False
    ) -> None:
        self.dataset, self.settings = dataset, settings
        self.names, self.sparse, self.single = dataset.columns, dataset.sparse, False
        self.width = None if dataset.columns is None else len(dataset.columns)
        self.rows = self.stored = None
        self._read_y, self._heavy = read_y, heavy
        self._gaps: Gaps | None = None
        self._tally: Tally | None = None
        self._lengths: list[int] | None = None
        self._settled: Source | None = None
        self._parent: PartSource | None = None

    def know_shape(self, lengths: list[int] | None, width: int, single: bool) -> None:
        """For Dask collections, which can say their sizes without being computed."""
        self.width, self.single, self._lengths = width, single, lengths
        if lengths is not None and not self.sparse:
            self.rows, self.stored = sum(lengths), sum(lengths) * width

    def gaps(self) -> Gaps:
        if self._gaps is None:
            dataset, means = self.dataset, None
            if dataset.missing == "mean" and not dataset.sparse:
                (sums, counts), _, _ = fold(dataset, column_totals, None, self.settings)
                if not counts.all():
                    empty = listed(np.asarray(dataset.columns)[counts == 0].tolist())
                    raise DataError(f"There is no mean to fill {empty} with: every cell is missing. Leave it out.")
                means = sums / counts
            self._gaps = Gaps(dataset.missing != "error", means, self._read_y is not None)
        return self._gaps

    def reduce(self, job: Job, *arguments: Any, row_bytes: int = 0) -> Any:
        if self._settled not in (None, self):
            return to_host(self.settled().reduce(job, *arguments, row_bytes=row_bytes))
        quiet = self.settings._replace(verbose=False)
        task = _Task(job, arguments, row_bytes, self.gaps(), quiet, self._read_y, self._heavy, self.names)
        summary, tally, self._lengths = fold(self.dataset, task, self._lengths, self.settings)
        if self._tally is None:
            tally.report(self.names, filled=self.gaps().means is not None)
        self._tally, self.device = tally, tally.device
        if self._parent is not None:
            self._parent.device = self.device
        return summary

    def _over(self, dataset: Dataset) -> PartSource:
        other = copy.copy(self)
        other.dataset, other.names, other._lengths = dataset, dataset.columns, None
        other._parent = self._parent or self
        other.width = self.width if dataset.columns is None else len(dataset.columns)
        return other

    def settled(self) -> Source:
        if self._settled is None:
            self._settled = self._settle()
        return self._settled

    def _settle(self) -> Source:
        """Parse once; then, if there are words to line up or rows to drop, tidy once."""
        held = self._over(hold(self.dataset, "parsed", self.settings))
        is_text = held.dataset.columns is None and held.dataset.vectorizer is not None
        tidy = held.with_vocabulary() if is_text else held.dataset
        if not is_text:
            held.reduce(_nothing)
        assert held._tally is not None
        if is_text or held._tally.incomplete or held._tally.gaps is not None:
            held = held._over(hold(tidy.map(held.gaps()), "tidied", self.settings))
            held.reduce(_nothing)
        tally: Any = held._tally
        held.rows, held.stored, held.sparse = tally.rows, tally.stored, tally.sparse
        held._gaps, held._settled = Gaps(False, None, False), held
        self.dataset = held.dataset
        self.names, self.width, self.device = held.names, held.width, held.device
        if not all(isinstance(part, Held) for part in held.dataset.parts):
            return held
        batches = [batch for part in held.dataset.parts for batch in part.batches() if batch.X.shape[0]]
        stack: Callable[..., Any] = partial(scipy.sparse.vstack, format="csr") if held.sparse else np.concatenate
        y = None if self._read_y is None else np.concatenate([batch.y for batch in batches])
        held.dataset = self.dataset = replace(self.dataset, parts=())  # lets go of the batches
        source = ArraySource(
            stack([batch.X for batch in batches]), y, settings=self.settings, read_y=self._read_y,
            heavy=self._heavy, names=held.names,
        )  # fmt: skip
        self.device = source.device
        return source.settled()

    def with_vocabulary(self) -> Dataset:
        """The text's dataset, with every batch lined up under the sorted words of the whole."""
        vectorizer = self.dataset.vectorizer
        found = self.reduce(_document_frequency)
        words, _ = found.in_order(vectorizer)
        check_vocabulary(words)
        complete = len(words) == np.count_nonzero(found.summary.counts)
        return lined_up(self.dataset, words, vectorizer=vectorizer.fitted_to(words), absent_is_zero=complete)


def check_vocabulary(words: list[str]) -> None:
    if not words:
        raise DataError("The texts hold no words within the limits. Check the text column, min_df and stop words.")


def _nothing(block: Block) -> None:
    return None


def _document_frequency(block: Block) -> ClassCounts:
    return counts_of(block._replace(y=np.zeros(block.X.shape[0], np.int64)), None, None)


def lined_up(dataset: Dataset, names: Any, **changes: Any) -> Dataset:
    """The dataset with exactly these columns, matched by name."""
    if dataset.columns is not None and np.array_equal(dataset.columns, names):
        return replace(dataset, **changes)
    import polars as pl

    from .._text.vocabulary import positions

    wanted, targets = pl.Series(list(names), dtype=pl.String), None
    if dataset.columns is not None:
        own = pl.Series(dataset.columns.tolist(), dtype=pl.String)
        sources = positions(wanted, own)
        if not dataset.absent_is_zero and sources.min() < 0:
            raise DataError(
                f"The data lacks columns that the model needs: {listed(np.asarray(names)[sources < 0].tolist())}."
            )
        targets = positions(own, wanted) if dataset.sparse else sources
    return dataset.map(partial(_line_up, wanted, targets), columns=np.array(names, dtype=object), **changes)


def _line_up(wanted: Any, targets: np.ndarray | None, batch: Batch) -> Batch:
    from .._text.bag_of_words import _moved as moved
    from .._text.vocabulary import positions

    if isinstance(batch.X, np.ndarray):
        return batch._replace(X=batch.X[:, targets])
    targets = positions(batch.words, wanted) if targets is None else targets  # type: ignore[arg-type]
    return batch._replace(X=moved(batch.X, targets, len(wanted)), words=None)


def with_vocabulary(dataset: Dataset) -> Dataset:
    return dataset if dataset.columns is not None else PartSource(dataset, Settings()).with_vocabulary()


def usable_batches(dataset: Dataset) -> Iterator[Batch]:
    dataset = with_vocabulary(dataset)
    gaps, total = PartSource(dataset, Settings()).gaps()._replace(needs_label=True), Tally()
    for batch in dataset.batches():
        batch, tally = gaps.usable(batch)
        total = total.merge(tally)
        if tally.rows:
            yield batch
    total.report(dataset.columns, filled=gaps.means is not None)
