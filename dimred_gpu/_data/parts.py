"""Files and Dask collections: parts that are summarised one by one, here or on a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from .._backend import HOST, to_host
from .._errors import DataError, Option, listed
from .._settings import Settings
from . import texts, words
from .arrays import ArraySource
from .batches import Batch, HeldPart, Parts
from .gaps import Gaps, Tally, column_totals
from .holding import batches_of, hold
from .passes import run_pass
from .schema import Fill, Schema
from .source import Job, Source, Work

_MOST_CELL_BYTES = 32  # of a number in a file


class _Task(NamedTuple):
    """A job and all that it needs to run on a batch in another process. With no job, it only counts."""

    job: Job | None
    arguments: tuple[Any, ...]
    gaps: Gaps
    settings: Settings
    work: Work
    names: np.ndarray | range | None
    learns_words: bool

    def run(self, batch: Batch, start: int | None) -> tuple[Any, Tally]:
        batch, tally = self.gaps.usable(batch)
        if tally.rows == 0:
            return None, tally

        def summarise(batch: Batch) -> Any:
            nonlocal tally
            schema = None if self.names is None else Schema(len(self.names), self.names)
            source = ArraySource(
                batch.X, self.settings, self.work, batch.y, batch.weights, schema=schema, first_row=start
            )
            tally = tally._replace(stored=source.stored, sparse=source.sparse, device=source.device)
            if self.job is None:
                return None if batch.groups is None or self.learns_words else [batch.groups]
            return to_host(source.reduce(self.job, *self.arguments))

        if self.learns_words:
            summary = words.summarised(batch, summarise, self.settings.max_memory, self.work.column_bytes)
        else:
            summary = summarise(batch)
        return summary, tally


class PartSource(Source):
    """Jobs' arguments and results stay on the host; each batch goes to the GPU inside its own task."""

    place = HOST
    device = "cpu"

    def __init__(self, data: Parts, settings: Settings, work: Work = Work()) -> None:  # noqa: B008
        self._data, self.settings, self._work = data, settings, work
        self.schema, self.sparse, self.single = Schema.of_parts(data), data.sparse, data.single
        self.width = None if data.columns is None else len(data.columns)
        if data.vectorizer is not None:
            self.settings = words.with_room_for(data.columns, settings)
        self.rows = self.stored = None
        self.shuffle = data.shuffle
        self._gaps: Gaps | None = None
        self._tally: Tally | None = None
        self._lengths: list[int] | None = None
        self._is_held = False
        self._joined: Source | None = None

    @property
    def least_rows(self) -> int:
        return self.rows or sum(part.size for part in self._data.parts) // (_MOST_CELL_BYTES * (self.width or 1))

    def know_shape(self, schema: Schema, lengths: list[int] | None) -> None:
        """For Dask collections, which can say their sizes without being computed."""
        self.schema, self.width, self._lengths = schema, schema.width, lengths
        if lengths is not None and not self.sparse:
            self.rows, self.stored = sum(lengths), sum(lengths) * schema.width

    def gaps(self) -> Gaps:
        """With `missing="mean"`, this takes a pass to find the means."""
        if self._gaps is None:
            data, means = self._data, None
            if data.missing == "mean" and not data.sparse:
                (sums, counts), tally = run_pass(data, column_totals, None, self.settings)[:2]
                if empty := self.schema.names_at(np.flatnonzero(counts == 0)).tolist():
                    raise DataError(
                        f"There is no mean to fill {listed(empty)} with: every cell is missing. Leave it out with ",
                        *(Option("exclude", empty), "."),
                    )
                means = sums / counts
                self.schema = replace(self.schema, fill=Fill(means, tally.rows, int((tally.rows - counts).sum())))
            self._gaps = Gaps(data.missing != "error", means, self._work.read_y is not None)
        return self._gaps

    def reduce(self, job: Job | None, *arguments: Any) -> Any:
        vectorizer = self._data.vectorizer
        if job is not None and vectorizer is not None and vectorizer.tfidf:  # no value is known until all are counted
            self.with_columns()
        gaps = self.gaps()
        names = None if vectorizer else self._data.columns  # they are only for messages about gaps
        task = _Task(job, arguments, gaps, self.settings.quiet, self._work, names, self.width is None)
        summary, tally, self._lengths, _ = run_pass(self._data, task.run, self._lengths, self.settings)
        if self._tally is None:
            tally.report(self.schema, filled=gaps.means is not None)
        self._tally, self.device = tally, tally.device
        if isinstance(summary, words.WordSummary):
            self.schema = replace(self.schema, width=summary.found.width, words=summary.found)
            return summary.summary
        return summary

    def with_columns(self) -> Parts:
        """The parts; for text, as a vectorizer fitted on the whole counts them, which takes a pass."""
        if self.width is not None:
            return self._data
        self.reduce(None)
        self.schema, _ = self.schema.limited()
        self.width, vectorizer = self.schema.width, self.schema.vectorizer
        assert vectorizer is not None
        self.settings = words.with_room_for(self.schema.names, self.settings)
        completing = partial(texts.completed, vectorizer)
        self._data = self._data.map(completing, columns=self.schema.names, vectorizer=vectorizer)
        return self._data

    def usable_batches(self) -> Iterator[Batch]:
        """The rows that a fit would use."""
        data, total = self.with_columns(), Tally()
        gaps = self.gaps()._replace(needs_label=True)
        for batch in batches_of(data, verbose=False):
            batch, tally = gaps.usable(batch)
            total = total.merge(tally)
            if tally.rows:
                yield batch
        total.report(self.schema, filled=gaps.means is not None)

    def held(self) -> Source:
        """Parse once; then, if there are words to line up or rows to drop, tidy once."""
        if self._is_held:
            return self._joined or self
        is_text = self.width is None
        if not (is_text and self.settings.max_memory):  # better to count twice than to refuse a vocabulary late
            self._hold(self._data, "parsed")
        groups = None if is_text else self.reduce(None)
        if is_text or (self._tally and (self._tally.incomplete or self._tally.gaps is not None)):
            self._hold(self.with_columns().map(self.gaps().tidy), "tidied")
            groups = self.reduce(None)
        assert self._tally is not None
        self.rows, self.stored, self.sparse = self._tally.rows, self._tally.stored, self._tally.sparse
        self.groups, self._gaps = None if groups is None else np.concatenate(groups), Gaps(scan=False)
        self._is_held = True
        if all(isinstance(part, HeldPart) for part in self._data.parts):
            self._joined = self._join()
        return self._joined or self

    def _hold(self, data: Parts, stage: str) -> None:
        self._data, self._lengths = hold(data, stage, self.settings), None

    def _join(self) -> Source:
        """What fits in memory becomes one matrix, which can then stay on a GPU between passes."""
        batches = [batch for part in self._data.parts for batch in part.batches() if batch.X.shape[0]]
        self._data = replace(self._data, parts=())
        blocks = [batch.X for batch in batches]
        X = scipy.sparse.vstack(blocks, format="csr") if self.sparse else np.concatenate(blocks)
        y = None if self._work.read_y is None else np.concatenate([batch.y for batch in batches if batch.y is not None])
        source = ArraySource(X, self.settings, self._work, y, schema=self.schema).held()
        source.groups, source.shuffle, source.single = self.groups, self.shuffle, self.single
        return source
