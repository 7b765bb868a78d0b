"""Format 1 as the fields of format 2. It held each estimator's attributes as they were in release 0.1.0."""

from __future__ import annotations

import json
import struct
from typing import Any

import numpy as np

from ..._data.archive import Reader
from ..._summaries import Centre, Classes, Factor, Moments, PresenceCounts
from ..._text.frequencies import Frequencies
from ..._text.vocabulary import Vocabulary
from .fields import Fields, Unsaved

_RESULTS = {
    "PCA": {
        "components_": "components", "_precise_components": "precise_components", "solver_": "solver",
        "explained_variance_": "explained_variance", "explained_variance_ratio_": "explained_variance_ratio",
        "singular_values_": "singular_values", "mean_": "means", "_mean_rounding": "mean_rounding",
        "var_": "variances", "scale_": "scales", "noise_variance_": "noise_variance", "n_samples_": "n_samples",
    },
    "PCRegression": {
        "n_components_": "n_components", "coef_": "coefficients", "intercept_": "intercept",
        "cv_errors_": "cv_errors", "_y_mean": "target_means",
    },
    "FeatureSelector": {
        "scores_": "scores", "impurity_": "impurity", "order_": "order", "k_": "k", "classes_": "classes",
        "class_sizes_": "class_sizes", "class_scores_": "class_scores", "n_samples_": "n_samples", "cv_k_": "cv_k",
        "cv_scores_": "cv_scores",
    },
}  # fmt: skip


def migrated(reader: Reader) -> Fields:
    return _model(_value(reader, reader.outline["value"]))


def _value(reader: Reader, outline: Any) -> Any:
    """Records become dicts, with their class's name under "record"."""
    if isinstance(outline, list):
        return [_value(reader, item) for item in outline]
    if not isinstance(outline, dict):
        return outline
    ((kind, body),) = outline.items()
    match kind:
        case "array":
            return reader.array(body)
        case "tuple":
            return tuple(_value(reader, body))
        case "dict":
            return dict(_value(reader, body))
        case "texts":
            return np.array(json.loads(reader.array(body).tobytes()), dtype=object)
        case "series":
            return _arrow_strings(reader.array(body).tobytes())
        case "Unsaved":
            return Unsaved(body["description"])
    return {"record": kind} | {name: _value(reader, item) for name, item in body.items()}


def _model(stored: Fields) -> Fields:
    kind, options, state = stored["kind"], stored["parameters"], stored["state"]
    if kind == "Pipeline":
        steps = [[name, _model(step) if isinstance(step, dict) else step] for name, step in state["steps"]]
        return {"estimator": kind, "steps": steps}
    if kind == "BagOfWords":
        return {"estimator": kind, **_vectorizer(stored, state.get("words"))}

    single, absent_is_zero, roles, vectorizer = state["_origin"]
    names, labels = state.get("feature_names_in_"), state.get("_column_labels")
    results = {field: state[name] for name, field in _RESULTS[kind].items() if state.get(name) is not None}
    results["device"], terms = state["device_"], {}
    if kind == "PCA":
        results["spectrum"] = results["explained_variance"]
    if kind == "PCRegression":
        results["pca"] = pca = _model(
            {**state["pca_"], "state": {"device_": state["device_"]} | state["pca_"]["state"]}
        )
        results |= {field: pca["results"][field] for field in ("means", "mean_rounding", "variances", "n_samples")}
        terms["is_vector"] = state["_is_vector"]
        roles = roles | ({"label": state["_target_names"]} if state.get("_target_names") else {})
    statistics = state.get("_summary") and _statistics(state["_summary"], names, vectorizer is not None)
    if kind == "FeatureSelector" and (threshold := state.get("_threshold")) is not None:
        at_means = isinstance(threshold, str)  # the means themselves were not stored
        results["thresholds"] = thresholds = np.full(state["n_features_in_"], np.nan if at_means else threshold, float)
        if statistics:
            statistics["summary"] = statistics["summary"]._replace(thresholds=thresholds, at_means=at_means)
    elif kind == "FeatureSelector" and options.get("threshold") is None and vectorizer is None:
        options = options | {"threshold": "nonzero"}  # what None meant then
    return {
        "estimator": kind,
        "options": options,
        "output": (state["_output"] or {}).get("transform"),
        "columns": {
            "width": state["n_features_in_"],
            "names": np.array(labels, dtype=object) if labels else names,
            "names_were_text": not labels,
            "roles": roles,
            "vectorizer": vectorizer and _vectorizer(vectorizer, names),
            "absent_is_zero": absent_is_zero,
            "fill": None,
        },
        "single": single,
        "terms": terms,
        "results": results,
        "statistics": statistics,
        "closed": state.get("_why_no_summary"),
    }


def _vectorizer(stored: Fields, words: np.ndarray | None) -> Fields:
    vocabulary = None if words is None else Vocabulary.of(words)
    return {"options": stored["parameters"], "words": vocabulary, "word_rules": 1}


def _statistics(stored: Fields, names: np.ndarray | None, is_text: bool) -> Fields:
    if stored["record"] != "Named":
        return {"summary": _summary(stored), "words": None}
    words, summary = Vocabulary.of(stored["words"]), _summary(stored["summary"])
    if is_text and isinstance(summary, PresenceCounts):  # only these had the vectorizer's limits still to come
        # Total counts were not kept. Only max_features reads them, and these models never have it.
        frequency = np.rint(summary.frequency).astype(np.int64)
        return {"summary": summary, "words": Frequencies(words, summary.y.rows, frequency, frequency)}
    assert names is not None
    return {"summary": summary.reindexed(Vocabulary.of(names).positions(words), len(names)), "words": None}


def _summary(old: Fields) -> Any:
    if old["record"] == "ClassCounts":
        counts, multilabel = old["counts"], old["frequency"] is not None
        y = Classes(old["classes"], old["sizes"], old["rows"], old["weight"], multilabel)
        frequency = old["frequency"] if multilabel else counts.sum(axis=0, dtype=float)
        return PresenceCounts(y, counts, frequency, np.zeros(len(frequency), np.uint8))
    centre = Centre(*(old["centre"][name] for name in ("rows", "weight", "shift", "offset")))
    if old["record"] == "Factor":
        return Factor(centre, old["root"], old["noise"])
    return Moments(centre, old["scatter"], old["noise"])


def _arrow_strings(file: bytes) -> list[str]:
    """The one column of string views in an Arrow IPC file, read here so that opening it needs no extra.

    The footer and each batch's header are FlatBuffers tables, whose fields are found through a list of offsets.
    """

    def number(format: str, at: int) -> int:
        return struct.unpack_from(f"<{format}", file, at)[0]

    def field(table: int, index: int) -> int:
        at = table + number("H", table - number("i", table) + 4 + 2 * index)
        return at + number("I", at)

    def structs(vector: int, format: str) -> list[tuple[int, ...]]:
        size = struct.calcsize(format) * number("I", vector)
        return list(struct.iter_unpack(format, file[vector + 4 : vector + 4 + size]))

    footer, words = len(file) - 10 - number("i", len(file) - 10), []
    for start, header_size, _ in structs(field(footer + number("I", footer), 3), "<qi4xq"):
        batch, body = field(start + 8 + number("I", start + 8), 2), start + header_size
        ((length, _),) = structs(field(batch, 1), "<qq")
        _, views, *data = (body + offset for offset, _ in structs(field(batch, 2), "<qq"))
        for view in range(views, views + 16 * length, 16):
            size, _, buffer, offset = struct.unpack_from("<iiii", file, view)
            at = view + 4 if size <= 12 else data[buffer] + offset  # short strings lie in the view itself
            words.append(file[at : at + size].decode())
    return words
