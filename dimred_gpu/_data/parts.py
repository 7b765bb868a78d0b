"""Files and Dask collections: parts that are summarised one by one, here or on a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._backend import HOST, to_host
from .._errors import DataError, listed
from .._settings import Settings
from .._summaries.block import Block
from .._summaries.counts import ClassCounts, counts_of
from .._summaries.named import Named
from .arrays import ArraySource
from .dataset import Batch, Dataset
from .holding import Held, hold
from .passes import fold
from .source import Job, ReadTargets, Source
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

    def run(self, batch: Batch, start: int | None) -> tuple[Any, Tally]:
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


_NO_WORD = ""  # it occurs in no document, so it never joins a vocabulary


class PartSource(Source):
    """Jobs' arguments and results stay on the host; each batch goes to the GPU inside its own task."""

    place = HOST
    device = "cpu"

    def __init__(
        self, dataset: Dataset, settings: Settings, read_y: ReadTargets | None = None, heavy: bool = False
    ) -> None:
        self.dataset, self.settings = dataset, settings
        self.names, self.sparse, self.single = dataset.columns, dataset.sparse, dataset.single
        self.width = None if dataset.columns is None else len(dataset.columns)
        self.rows = self.stored = None
        self._read_y, self._heavy = read_y, heavy
        self._gaps: Gaps | None = None
        self._tally: Tally | None = None
        self._lengths: list[int] | None = None
        self._is_settled = False
        self._joined: Source | None = None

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
        if self._joined is not None:
            return to_host(self._joined.reduce(job, *arguments, row_bytes=row_bytes))
        quiet = self.settings._replace(verbose=False)
        task = _Task(job, arguments, row_bytes, self.gaps(), quiet, self._read_y, self._heavy, self.names)
        summary, tally, self._lengths = fold(self.dataset, task.run, self._lengths, self.settings)
        if self._tally is None:
            tally.report(self.names, filled=self.gaps().means is not None)
        self._tally, self.device = tally, tally.device
        return summary

    def settled(self) -> Source:
        if not self._is_settled:
            self._settle()
            self._is_settled = True
        return self._joined or self

    def _hold(self, dataset: Dataset, stage: str) -> None:
        self.dataset, self._lengths = hold(dataset, stage, self.settings), None
        if dataset.columns is not None:
            self.names, self.width = dataset.columns, len(dataset.columns)

    def _settle(self) -> None:
        """Parse once; then, if there are words to line up or rows to drop, tidy once."""
        self._hold(self.dataset, "parsed")
        is_text = self.width is None
        if not is_text:
            self.reduce(_nothing)
        tally: Any = self._tally
        if is_text or tally.incomplete or tally.gaps is not None:
            self._hold((self.with_vocabulary() if is_text else self.dataset).map(self.gaps().tidy), "tidied")
            self.reduce(_nothing)
            tally = self._tally
        self.rows, self.stored, self.sparse = tally.rows, tally.stored, tally.sparse
        self._gaps = Gaps(scan=False, means=None, needs_label=False)
        if all(isinstance(part, Held) for part in self.dataset.parts):
            self._join()

    def _join(self) -> None:
        """What fits in memory becomes one matrix, which can then stay on a GPU between passes."""
        batches = [batch for part in self.dataset.parts for batch in part.batches() if batch.X.shape[0]]
        self.dataset = replace(self.dataset, parts=())
        blocks = [batch.X for batch in batches]
        X = scipy.sparse.vstack(blocks, format="csr") if self.sparse else np.concatenate(blocks)
        y = None if self._read_y is None else np.concatenate([batch.y for batch in batches if batch.y is not None])
        source = ArraySource(X, y, settings=self.settings, read_y=self._read_y, heavy=self._heavy, names=self.names)
        self._joined, self.device = source.settled(), source.device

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
    from .._text.vocabulary import moved, positions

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
