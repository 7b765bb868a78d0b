"""What the columns are, and the one set of rules by which other data's columns are matched to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._errors import DataError, Option, listed
from .._summaries.block import Summary
from .._text.bag_of_words import HASH_PREFIX, BagOfWords
from .._text.frequencies import Frequencies
from .._text.learning import fitted_from, with_words
from .batches import Parts
from .texts import check_counted_alike, names_of


class Fill(NamedTuple):
    """How a model treats gaps: it puts these means in them."""

    means: np.ndarray
    rows: int
    """Those that the means were taken over."""
    cells: int
    """How many were filled in the data that was fitted."""


@dataclass(frozen=True, eq=False)
class Schema:
    width: int
    names: np.ndarray | range | None = None
    """As text, whatever their type was, so that 2020 in a frame matches 2020 in a file. A range spares the strings."""
    names_were_text: bool = True
    """Only then does scikit-learn count them as feature names."""
    roles: Mapping[str, Any] = field(default_factory=dict)
    """What columns of the files were for: "label", "text", "groups", "vector" and "categorical"."""
    vectorizer: BagOfWords | None = None
    absent_is_zero: bool = False
    """Whether every column that is not listed held zeros, as with the words of a whole vocabulary."""
    words: Frequencies | None = None
    """For text, the word of each column. Until `limited` has chosen among them, there are no `names`."""
    fill: Fill | None = None
    left_words_out: bool = False
    """Whether limits such as `min_df` dropped words of these very rows, which more rows might have kept."""

    @classmethod
    def of_labels(cls, labels: Iterable[object], **fields: Any) -> Schema:
        """Of a frame with these column labels."""
        labels = list(labels)
        names = np.array([label if type(label) is str else str(label) for label in labels], dtype=object)
        return cls(len(labels), names, all(isinstance(label, str) for label in labels), **fields)

    @classmethod
    def of_parts(cls, parts: Parts) -> Schema:
        # A vocabulary that was fixed beforehand says nothing about the words outside it.
        is_whole = parts.absent_is_zero and (parts.vectorizer is None or parts.columns is None)
        width = 0 if parts.columns is None else len(parts.columns)
        return cls(width, parts.columns, True, dict(parts.roles), parts.vectorizer, is_whole)

    @property
    def is_default_numbering(self) -> bool:
        """Whether the names are just the 0, 1, 2 that a frame gets when it is given none."""
        return not self.names_were_text and self._listed() == list(map(str, range(self.width)))

    @property
    def names_or_default(self) -> np.ndarray:
        return self.names_at(np.arange(self.width))

    def names_at(self, columns: np.ndarray) -> np.ndarray:
        if isinstance(self.names, range):
            return np.char.add(HASH_PREFIX if self.vectorizer else "", (self.names.start + columns).astype(str)).astype(
                object
            )
        if self.names is None or self.is_default_numbering:
            return np.char.add("x", columns.astype(str)).astype(object)
        return self.names[columns]

    def renamed(self, input_features: Sequence[str] | np.ndarray | None) -> Schema:
        """With the names that an earlier step of a pipeline knows, if there are any."""
        if input_features is None:
            return self
        if len(input_features) != self.width:
            raise DataError(f"input_features has {len(input_features)} names for {self.width} features.")
        return Schema(self.width, np.asarray(input_features, dtype=object))

    def category_of(self, name: str) -> str | None:
        """The categorical column of which this feature stands for one value."""
        columns = self.roles.get("categorical", ())
        owners = (column for column in columns if name[: len(column) + 1].casefold() == f"{column}=".casefold())
        return max(owners, key=lambda column: (len(column), name.startswith(column)), default=None)

    def reading(self) -> dict[str, Any]:
        """The options of `read` that give these features: `make` for `make=audi`, `embedding` for `embedding[7]`."""
        vectors = {self.roles.get("vector"), *self.roles.get("vectors", ())}
        columns = (
            self.category_of(name) or (stem if (stem := name.rpartition("[")[0]) in vectors else name)
            for name in self.names_or_default.tolist()
        )
        return {"columns": list(dict.fromkeys(columns)), "categorical": self.roles.get("categorical", ())}

    def is_same_vector(self, other: Schema) -> bool:
        """Whether both are vectors of one length, one in a column and the other in a column or a dense matrix."""
        in_column = ["vector" in side.roles for side in (self, other)]
        in_matrix = [
            isinstance(side.names, range) and not (side.absent_is_zero or side.vectorizer) for side in (self, other)
        ]
        return self.width == other.width and sum(in_column) + any(in_matrix) >= 2

    def positions_in(self, other: Schema) -> np.ndarray | None:
        """Where each of these columns is in the other data, or -1. None means all in the same place."""
        ours, theirs = self.names, other.names
        if isinstance(ours, range) and isinstance(theirs, range):
            positions = np.arange(ours.start - theirs.start, ours.stop - theirs.start)
            return None if ours == theirs else np.where((positions >= 0) & (positions < len(theirs)), positions, -1)
        if ours is None or theirs is None or ours is theirs or (wanted := self._listed()) == (given := other._listed()):
            return None
        if self.names_were_text != other.names_were_text and (self.is_default_numbering or other.is_default_numbering):
            return None
        for names in (wanted, given):
            if len(set(names)) < len(names):
                raise DataError(
                    f"The columns differ from the model's, and {Counter(names).most_common(1)[0][0]!r} names more "
                    "than one, so they cannot be matched. Give each a name of its own."
                )
        known = {name: position for position, name in enumerate(given)}
        if not (self.absent_is_zero or other.absent_is_zero or self.vectorizer):  # words differ by their case
            known |= _in_other_case([n for n in wanted if n not in known and not self.category_of(n)], wanted, known)
            if self.roles.get("categorical"):  # a column's name may be in another case, but a value may not
                known = {self._respelled(name, other): position for name, position in known.items()} | known
        return np.array([known.get(name, -1) for name in wanted], np.int64)

    def lacking_in(self, other: Schema, positions: np.ndarray) -> list[str]:
        """The columns that the other data does not have, and that cannot be taken for zeros there."""
        if other.absent_is_zero:
            return []
        return [name for name in self.names_at(np.flatnonzero(positions < 0)) if other.category_of(name) is None]

    def limited(self) -> tuple[Schema, np.ndarray | None]:
        """With the vectorizer's limits applied and the words sorted; and where each column went, or -1."""
        if self.words is None or self.names is not None:
            return self, None
        assert self.vectorizer is not None
        vectorizer, columns = fitted_from(self.vectorizer, self.words)
        names = names_of(vectorizer)
        left_out = columns is not None and bool(len(names) < np.count_nonzero(self.words.by_document))
        if columns is None or vectorizer.tfidf or left_out:
            return Schema(len(names), names, roles=self.roles, vectorizer=vectorizer, left_words_out=left_out), columns
        order = np.empty(len(names), np.intp)
        order[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        return replace(
            self, width=len(names), names=names, vectorizer=vectorizer, words=self.words.take(order)
        ), columns

    def union(self, other: Schema) -> tuple[Schema, np.ndarray | None, np.ndarray | None]:
        """The columns of both sets of data, and where each side's own go among them (None if they stay)."""
        check_counted_alike(self.vectorizer, other.vectorizer)
        if self.words is not None and other.words is not None:
            words, places = self.words.union(other.words)
            return replace(self, width=words.width, names=None, words=words), np.arange(self.width), places
        if self.left_words_out and other.left_words_out:
            raise self._differ("each left out words by its own counts")
        first, second = self._named(), other._named()
        positions = second.positions_in(first)
        if positions is None:
            if first.width != second.width:
                raise self._differ(f"one has {first.width:,} and the other {second.width:,}")
            union, ours = first, None
        elif lacking := second.lacking_in(first, positions) + first.lacking_in(
            second, _inverse(positions, first.width)
        ):
            raise self._differ(f"only one has {listed(lacking)}")
        else:
            union, ours, positions = first._extended(second, positions)
        if union.vectorizer is not None and (ours is not None or self.names is None):
            union = replace(union, vectorizer=with_words(union.vectorizer, union.names_or_default))
        if marks := {*self.roles.get("na_values", ()), *other.roles.get("na_values", ())}:
            union = replace(union, roles={**union.roles, "na_values": sorted(marks)})
        fill = _common_fill(_moved(self.fill, ours, union.width), _moved(other.fill, positions, union.width))
        return replace(union, absent_is_zero=self.absent_is_zero and other.absent_is_zero, fill=fill), ours, positions

    def _differ(self, how: str) -> DataError:
        problem = f"The two sets of data differ in their columns: {how}. Fit both "
        if self.vectorizer is None:
            return DataError(problem, "on the same columns.")
        limits = (Option("min_df"), ", ", Option("max_df"), " and ", Option("max_features"))
        return DataError(problem, "on one fixed vocabulary, or with no ", limits, ".")

    def _respelled(self, name: str, other: Schema) -> str:
        column = self.category_of(name) or ""
        return name if column in other.roles.get("categorical", ()) else column + name[len(column) :]

    def _listed(self) -> list[str]:
        assert self.names is not None
        return (self.names_at(np.arange(self.width)) if isinstance(self.names, range) else self.names).tolist()

    def _named(self) -> Schema:
        if self.words is None or self.words.words is None:
            return self
        return replace(self, names=np.array(self.words.words.to_list(), dtype=object), words=None)

    def _extended(self, other: Schema, positions: np.ndarray) -> tuple[Schema, np.ndarray | None, np.ndarray]:
        """With the other's new columns, in the order that reading all the data at once would give."""
        new = np.flatnonzero(positions < 0)
        if not len(new):
            return self, None, positions
        if isinstance(self.names, range) and isinstance(other.names, range):
            span = range(min(self.names.start, other.names.start), max(self.names.stop, other.names.stop))
            ours, theirs = (np.arange(side.start, side.stop) - span.start for side in (self.names, other.names))
            return replace(self, width=len(span), names=span), ours, theirs
        names = [*self._listed(), *other.names_at(new)]
        keys: list[Any] = names
        if not self.absent_is_zero:  # a new value goes among those of its categorical column
            starts: dict[str, int] = {}
            keys = [(starts.setdefault(self.category_of(name) or name, at), name) for at, name in enumerate(names)]
        elif self.vectorizer is None and all(map(str.isdecimal, names)):
            keys = list(map(int, names))
        order = sorted(range(len(names)), key=keys.__getitem__)
        columns, positions = np.argsort(order), positions.copy()
        positions[new] = self.width + np.arange(len(new))
        union = replace(self, width=len(names), names=np.array(names, dtype=object)[order])
        return union, columns[: self.width], columns[positions]


def reindexed(summary: Summary, positions: np.ndarray | None, width: int) -> Summary:
    return summary if positions is None else summary.reindexed(positions, width)


def _inverse(positions: np.ndarray, width: int) -> np.ndarray:
    inverse = np.full(width, -1)
    inverse[positions[positions >= 0]] = np.flatnonzero(positions >= 0)
    return inverse


def _in_other_case(missing: list[str], wanted: list[str], known: dict[str, int]) -> dict[str, int]:
    """Matches that differ only in letter case, where each side has just one name of that spelling."""
    if not missing:
        return {}
    ours, theirs = (Counter(map(str.casefold, names)) for names in (wanted, known))
    folded = {name.casefold(): position for name, position in known.items()}
    return {name: folded[key] for name in missing if ours[key := name.casefold()] == theirs[key] == 1}


def _moved(fill: Fill | None, positions: np.ndarray | None, width: int) -> Fill | None:
    if fill is None or positions is None:
        return fill
    means = np.zeros(width)
    means[positions] = fill.means
    return fill._replace(means=means)


def _common_fill(ours: Fill | None, theirs: Fill | None) -> Fill | None:
    if any(fill and fill.cells for fill in (ours, theirs)):
        raise DataError(
            "Gaps were filled with the means of only part of the rows, so the result would not be that of one fit. "
            "Fit all the files at once, or leave incomplete rows out with ",
            *(Option("missing", "drop"), "."),
        )
    if ours is None or theirs is None:
        return ours
    rows = ours.rows + theirs.rows
    return Fill(ours.means + (theirs.means - ours.means) * (theirs.rows / rows), rows, 0)
