"""The edge: the one place that asks whether the user's data is an array, a `Dataset` or a Dask collection."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
import scipy.sparse

from .._backend import to_host
from .._errors import DataError, Notice, Option, ParameterError, listed
from .._settings import Settings
from .._text.rows import CountRows
from . import texts
from .arrays import ArraySource
from .batches import Batch
from .dataset import Dataset
from .frames import MATRICES, columns_of, is_frame, labels_of, matrix_if_vectors
from .gaps import Gaps, missing_cells
from .mapping import RowMapping, map_array
from .matrix import as_matrix
from .parts import PartSource
from .schema import Schema
from .source import Source, Work


class Match(Enum):
    """What data is lined up for."""

    INPUT = "rows to transform or predict"
    BATCH = "more rows to fit; files may then bring other columns, which `Schema.union` matches afterwards"
    OUTPUT = "a transformer's output; a frame is matched by name only if it has the output's names"


class Input(Protocol):
    is_lazy: bool
    """Whether results for it are worked out only when they are read."""

    def source(self, y: Any, weights: Any, settings: Settings, work: Work) -> Source: ...

    def lined_up(self, schema: Schema, owner: str, match: Match = Match.INPUT) -> Input:
        """With the columns of the model called `owner`, in their order."""

    def map(self, mapping: RowMapping, schema: Schema, output: LazySchema, settings: Settings, out: Any) -> Any:
        """The results for rows that have the schema's columns, as this kind of input."""

    def collected(self, y: Any) -> tuple[np.ndarray, Any]:
        """For a result: all of it on the host, and the y that goes with its rows."""


class LazySchema(Protocol):
    def __call__(self) -> Schema: ...


def input_of(X: Any) -> Input:
    if isinstance(X, Dataset):
        return _Files(X)
    if isinstance(X, MATRICES):
        return _InMemory(X)
    return _Collection(X) if _is_dask(X) else _InMemory(matrix_if_vectors(X))


def _is_dask(X: object) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "_meta")


def computed(values: Any) -> Any:
    return values.compute() if _is_dask(values) else values


def _require_y(y: Any, work: Work) -> None:
    if work.read_y is not None and y is None:
        raise DataError("This requires y to be passed, but the target y is None.")


def _positions(schema: Schema, given: Schema, owner: str, match: Match) -> np.ndarray | None:
    """For an array or frame, which must have the model's columns and no others. The words are scikit-learn's."""
    if match is Match.OUTPUT and (given.names is None or set(given.names_or_default) != set(schema.names_or_default)):
        schema, given = Schema(schema.width), Schema(given.width)
    ours, theirs = (side.names is not None and side.names_were_text for side in (schema, given))
    positions = schema.positions_in(given)
    if positions is None:
        if ours != theirs and not isinstance(schema.names, range) and "vector" not in schema.roles:
            has = "has feature names" if theirs else "does not have valid feature names"
            warnings.warn(
                f"X {has}, but {owner} was fitted {'with' if ours else 'without'} feature names", stacklevel=5
            )
        if given.width != schema.width:
            raise DataError(f"X has {given.width} features, but {owner} is expecting {schema.width} features as input.")
        return None
    faults = {
        "unseen at fit time": given.names_at(np.setdiff1d(np.arange(given.width), positions)),
        "seen at fit time, yet now missing": schema.names_at(np.flatnonzero(positions < 0)),
    }
    if found := [f"Feature names {fault}: {listed(names)}." for fault, names in faults.items() if len(names)]:
        problem = f"The feature names should match those that were passed during fit. {' '.join(found)}"
        advice = " The model has categories, so pass the table through dimred_gpu.io.read."
        raise DataError(
            problem,
            advice if any(name in given.names_or_default for name in schema.roles.get("categorical", ())) else "",
        )
    return positions


class _InMemory:
    is_lazy = False

    def __init__(self, X: Any) -> None:
        self._X = X

    def source(self, y: Any, weights: Any, settings: Settings, work: Work) -> Source:
        _require_y(y, work)
        return ArraySource(self._X, settings, work, computed(y), computed(weights))

    def lined_up(self, schema: Schema, owner: str, match: Match = Match.INPUT) -> Input:
        X = self._X
        if schema.names is None and type(X) is np.ndarray and X.shape[1:] == (schema.width,):
            return self
        if schema.vectorizer is not None and _holds_texts(X):
            return _InMemory(schema.vectorizer.transform(X))
        if is_frame(X):
            positions = _positions(schema, Schema.of_labels(labels_of(X)), owner, match)
            return self if positions is None else _InMemory(columns_of(X, positions))
        X = X if len(getattr(X, "shape", ())) == 2 else as_matrix(X)
        _positions(schema, Schema(X.shape[1]), owner, match)
        return _InMemory(X)

    def map(self, mapping: RowMapping, schema: Schema, output: LazySchema, settings: Settings, out: Any) -> Any:
        return map_array(mapping, schema.fill, settings, self._X, out)

    def collected(self, y: Any) -> tuple[np.ndarray, Any]:
        return to_host(self._X), to_host(computed(y))


def _holds_texts(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return any(isinstance(item, str | bytes) for item in X[:1])
    return len(getattr(X, "shape", (0,))) == 1


class _Collection:
    """A Dask array or frame. Dask is imported only here, once the user has done so."""

    is_lazy = True

    def __init__(self, X: Any) -> None:
        from . import dask_collections

        self._X, self._dask = X, dask_collections

    def source(self, y: Any, weights: Any, settings: Settings, work: Work) -> Source:
        _require_y(y, work)
        return self._dask.source_of_collection(self._X, y if work.read_y else None, weights, settings, work)

    def lined_up(self, schema: Schema, owner: str, match: Match = Match.INPUT) -> Input:
        positions = _positions(schema, self._dask.schema_of(self._X), owner, match)
        return self if positions is None else _Collection(self._X.iloc[:, positions.tolist()])

    def map(self, mapping: RowMapping, schema: Schema, output: LazySchema, settings: Settings, out: Any) -> Any:
        _refuse_out(out)
        function = partial(map_array, to_host(mapping), schema.fill, settings._replace(verbose=False))
        return self._dask.map_rows(function, self._X)

    def collected(self, y: Any) -> tuple[np.ndarray, Any]:
        return _InMemory(self._X.compute()).collected(y)


def _refuse_out(out: Any) -> None:
    if out is not None:
        raise ParameterError("The result for a Dataset or a Dask collection is lazy, so it takes no out=.")


class _Files:
    is_lazy = True

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def source(self, y: Any, weights: Any, settings: Settings, work: Work) -> Source:
        if (work.read_y is not None and y is not None) or weights is not None:
            raise ParameterError("A Dataset brings its own y and takes no weights. Name the column with label=.")
        if work.read_y is not None and "label" not in self._dataset.roles:
            raise ParameterError("The files have no labels. Name their column with ", Option("label"), ".")
        return PartSource(self._dataset, settings, work)

    def lined_up(self, schema: Schema, owner: str, match: Match = Match.INPUT) -> Input:
        dataset = _read_as(schema, self._dataset)
        if match is Match.BATCH:
            return _Files(texts.counted_for_more(dataset, schema.vectorizer))
        dataset = texts.counted_for_transform(dataset, schema.vectorizer, schema.names)
        given = Schema.of_parts(dataset)
        if schema.names is None and (dataset.columns is None or given.width != schema.width):
            raise DataError(
                f"The model was fitted on {schema.width} unnamed columns, so it needs a table with as many."
            )
        if (positions := schema.positions_in(given)) is None:
            if given.width != schema.width:
                raise DataError(f"The files have {given.width} columns, but the model has {schema.width}.")
            return _Files(dataset)
        if (positions < 0).all() and schema.is_same_vector(given):
            return _Files(dataset)
        if lacking := schema.lacking_in(given, positions):
            advice = (" Read it with ", Option("categorical", schema.roles.get("categorical")), ".")
            problem = f"The data lacks columns that the model needs: {listed(lacking)}."
            raise DataError(problem, advice if any(map(schema.category_of, lacking)) else "")
        if schema.roles.get("categorical"):
            others = given.names_at(np.setdiff1d(np.arange(given.width), positions))
            if unseen := list(filter(schema.category_of, others)):
                warnings.warn(
                    Notice(f"The model has not seen {listed(unseen)}, and takes each as all zeros."), stacklevel=4
                )
        return _Files(dataset.map(partial(_with_columns, positions), columns=schema.names))

    def map(self, mapping: RowMapping, schema: Schema, output: LazySchema, settings: Settings, out: Any) -> Dataset:
        """It has a row for each of this one's, in which an incomplete row is all NaN."""
        _refuse_out(out)
        dataset, mapping, result = self._dataset, to_host(mapping), output()
        means = None if schema.fill is None else schema.fill.means
        if means is None and dataset.missing == "mean":
            means = PartSource(dataset, settings).gaps().means if mapping.means is None else mapping.means
        dtype = mapping.dtype_for(dataset.single)
        # What stood for the input's columns says nothing of the output's, but that vectors stay vectors.
        dropped = {"categorical", *(() if result.roles.get("vector", True) else ["vector"])}
        return dataset.map(
            partial(_mapped, mapping, Gaps(True, means), settings._replace(verbose=False)),
            columns=result.names,
            sparse=dataset.sparse and dtype is None,
            single=dataset.single and dtype in (None, np.float32),
            roles={role: name for role, name in dataset.roles.items() if role not in dropped},
            absent_is_zero=False,
            vectorizer=None,
            missing="drop",
        )

    def collected(self, y: Any) -> tuple[np.ndarray, Any]:
        blocks, labels = zip(*self._dataset, strict=True)
        return np.concatenate(blocks), np.concatenate(labels) if y is None and labels[0] is not None else y


def _read_as(schema: Schema, dataset: Dataset) -> Dataset:
    """Tables with the columns, categories and marks for gaps that the model's own were read with."""
    if dataset.reopen is None or schema.vectorizer is not None:
        return dataset
    given, marks = (
        Schema.of_parts(dataset),
        {*schema.roles.get("na_values", ())} - {*dataset.roles.get("na_values", ())},
    )
    positions = None if schema.is_same_vector(given) else schema.positions_in(given)
    options = schema.reading() if positions is not None and schema.lacking_in(given, positions) else {}
    if options or marks:
        with suppress(ParameterError):  # the files lack a column, which the caller reports
            again = cast(Dataset, dataset.reopen({**options, "na_values": sorted(marks)}))
            return replace(again, client=dataset.client, checkpoint=dataset.checkpoint)
    return dataset


def _with_columns(positions: np.ndarray, batch: Batch) -> Batch:
    """Where a position is -1, a column of zeros."""
    X, found = batch.X, np.flatnonzero(positions >= 0)
    if scipy.sparse.issparse(X):
        targets = np.full(X.shape[1], -1)
        targets[positions[found]] = found
        return batch._replace(X=CountRows.of(X).moved(targets).matrix(len(positions)))
    X = X[:, positions]
    X[:, positions < 0] = 0
    return batch._replace(X=X)


def _mapped(mapping: RowMapping, gaps: Gaps, settings: Settings, batch: Batch) -> Batch:
    X = gaps.filled(batch.X)
    missing = missing_cells(X)
    result = map_array(mapping, None, settings, X if missing is None else np.where(missing, 0, X))
    result = result[:, None] if result.ndim == 1 else result
    if missing is not None:
        if mapping.dtype_for(False) is None:  # it only moves columns, so a gap in one that it drops does no harm
            missing = map_array(mapping, None, settings, missing.astype(np.float32))
        result[missing.any(axis=1)] = np.nan
    return batch._replace(X=result)
