"""Format 2: a model as the named fields that docs/model-format.md lists, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Place, is_array
from ..._data.schema import Fill, Schema
from ..._data.texts import names_of
from ..._errors import ParameterError, spelled
from ..._estimators.base import Model
from ..._estimators.fitted import Results, Seen
from ..._estimators.scores import criterion_name
from ..._summaries import SUMMARIES
from ..._text.bag_of_words import BagOfWords
from ..._text.frequencies import Frequencies
from ..._text.storing import fields_of, from_fields

Fields = dict[str, Any]

# By name, so that saving a PCA does not wait for the selector's imports.
_MODELS = ("PCA", "PCRegression", "PLSRegression", "FeatureSelector")
_NOT_SAVED = "it was saved without its statistics. Save it with statistics=True, or without --no-statistics."


class Unsaved(NamedTuple):
    """Stands for an option that was code, such as a splitter or a criterion. Refitting refuses it."""

    description: str

    def __repr__(self) -> str:
        return f"<not saved: {self.description}>"


RECORDS = SUMMARIES | {"unsaved": Unsaved, "fill": Fill, "word_frequencies": Frequencies}


def _class(name: str) -> type[Model]:
    if name not in _MODELS:
        raise KeyError(name)
    return getattr(import_module("...", __package__), name)


def of(model: Any, statistics: bool | None) -> Fields:
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    if isinstance(model, Pipeline):
        steps = [[name, step if step in (None, "passthrough") else of(step, statistics)] for name, step in model.steps]
        return {"estimator": "Pipeline", "steps": steps}
    kind = next((name for name in _MODELS if name == type(model).__name__ and type(model) is _class(name)), None)
    if kind is None and type(model) is not BagOfWords:
        raise ParameterError(
            f"save takes this library's estimators, or a Pipeline of them, not a {type(model).__name__}."
        )
    check_is_fitted(model)
    if kind is None:
        return {"estimator": "BagOfWords", **fields_of(model)}
    declared = model._declared_results()
    results: Results = {"_schema": model._schema}
    results |= {
        name: getattr(model, name) for name, result in declared.items() if result.field and hasattr(model, name)
    }
    results = model._for_serving(results) if statistics is False else results
    schema, seen = results.pop("_schema"), model._seen
    has_statistics = bool(statistics) and seen.summary is not None
    return {
        "estimator": kind,
        "options": _option(model.get_params(deep=False)),
        "output": getattr(model, "_sklearn_output_config", {}).get("transform"),
        "columns": _columns(schema),
        "single": seen.single,
        "terms": seen.terms,
        "results": {declared[name].field: _result(value) for name, value in results.items() if value is not None},
        "statistics": {"summary": seen.for_storing().summary, "words": seen.schema.words} if has_statistics else None,
        "closed": None if seen.closed is None else spelled(seen.closed),
    }


def _result(value: Any) -> Any:
    return of(value, None) if isinstance(value, Model) else value


def _option(value: Any) -> Any:
    if isinstance(value, Unsaved | str | int | float | np.generic | None) or is_array(value):
        return value
    if isinstance(value, Mapping):
        return {_option(key): _option(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_option, value))
    if hasattr(value, "to_numpy") or isinstance(value, range):
        return np.asarray(value)
    if isinstance(value, np.random.RandomState):
        return None  # which is as random
    return criterion_name(value) or Unsaved(getattr(value, "__name__", None) or type(value).__name__)


def _columns(schema: Schema) -> Fields:
    vectorizer = schema.vectorizer and fields_of(schema.vectorizer)
    return {
        "width": schema.width,
        "names": None if vectorizer else schema.names,
        "names_were_text": schema.names_were_text,
        "roles": schema.roles,
        "vectorizer": vectorizer,
        "absent_is_zero": schema.absent_is_zero,
        "fill": schema.fill,
        "left_words_out": schema.left_words_out,
    }


def _schema(columns: Fields) -> Schema:
    vectorizer, names = columns["vectorizer"], columns["names"]
    if vectorizer is not None:
        vectorizer = from_fields(vectorizer)
        names = names_of(vectorizer)
    schema = Schema(**columns | {"names": names, "vectorizer": vectorizer})
    if any(len(values) != schema.width for values in (names, schema.fill and schema.fill.means) if values is not None):
        raise ValueError("The names do not match the columns.")
    return schema


def restored(stored: Fields, device: str | None, place: Place) -> Any:
    """Raises a `LookupError`, `TypeError` or `ValueError` for fields that do not make a model."""
    if stored["estimator"] == "Pipeline":
        from sklearn.pipeline import Pipeline

        return Pipeline(
            [
                (name, restored(step, device, place) if isinstance(step, dict) else step)
                for name, step in stored["steps"]
            ]
        )
    if stored["estimator"] == "BagOfWords":
        return from_fields(stored)
    model = _class(stored["estimator"])(**stored["options"] | {"device": device})
    if stored["output"]:
        model._sklearn_output_config = {"transform": stored["output"]}
    schema, statistics = _schema(stored["columns"]), stored["statistics"] or {}
    results = _results(type(model), stored["results"], schema.width)
    results = {
        name: restored(value, device, place) if isinstance(value, dict) else value for name, value in results.items()
    }
    closed = None if statistics else stored["closed"] or _NOT_SAVED
    seen = limited = Seen(
        schema, statistics.get("summary"), place, stored["single"], results["device_"], stored["terms"], closed
    )
    if (words := statistics.get("words")) is not None:  # the summary has all the words, before the vectorizer's limits
        seen = seen._replace(schema=replace(schema, width=words.width, names=None, words=words, absent_is_zero=True))
        limited = limited._replace(summary=seen.limited().summary)
    return model._adopt(seen, model._published(results, limited))


def _results(kind: type[Model], stored: Fields, width: int) -> Results:
    results, sizes = {}, {"d": width}
    for name, result in kind._declared_results().items():
        if result.field is None or (result.optional and result.field not in stored):
            continue
        results[name] = value = stored[result.field]
        for axis, size in zip(result.shape.split(), value.shape, strict=True) if result.shape else ():
            if sizes.setdefault(axis, size) != size:
                raise ValueError(f"The shape of {result.field} does not match the rest.")
    return results
