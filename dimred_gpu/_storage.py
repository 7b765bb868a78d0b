"""Model files: versioned, free of pickle, and readable with no GPU."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from . import __version__
from ._backend import HOST, is_array
from ._data import archive
from ._errors import DataError, ParameterError
from ._estimators.base import Model, Origin
from ._estimators.pca import PCA
from ._estimators.regression import PCRegression
from ._estimators.selector import FeatureSelector, read_only
from ._settings import Settings
from ._summaries import RECORDS
from ._text.bag_of_words import BagOfWords

FORMAT = 1
_KIND = "dimred-gpu model"
_MODELS = {kind.__name__: kind for kind in (PCA, PCRegression, FeatureSelector)}
_PRIVATE = ("_why_no_summary", "_threshold", "_is_vector", "_target_names", "_column_labels")
_NOT_SAVED = "it was saved without its statistics. Save it with statistics=True."


class Stored(NamedTuple):
    kind: str
    parameters: dict[str, Any]
    state: dict[str, Any]


class Unsaved(NamedTuple):
    """Stands for an option that was code, such as a splitter or a criterion. Refitting refuses it."""

    description: str

    def __repr__(self) -> str:
        return f"<not saved: {self.description}>"


def save(model: Any, path: str | os.PathLike[str], statistics: bool = False) -> None:
    """Write a fitted estimator of this library, or a `Pipeline` of them, to a file.

    With `statistics`, the file also holds the count table or scatter matrix, so that the loaded model can be
    merged or continued. The file appears whole or not at all.
    """
    header = {"kind": _KIND, "format": FORMAT, "written_by": __version__}
    archive.write(path, _stored(model, statistics), header=header)


def load(path: str | os.PathLike[str], device: str | None = None) -> Any:
    """Read a model that `save` wrote. Its arrays are NumPy's, or CuPy's with `device="cuda"`."""
    settings = Settings.checked(device, None, False)
    place = settings.place_for(HOST)
    with open(path, "rb") as file:
        try:
            reader = archive.Reader(file, (*RECORDS, Stored, Unsaved))
            if reader.header["kind"] != _KIND:
                raise KeyError("kind")
            newer = reader.header["format"] > FORMAT
            model = None if newer else _restored(reader.value(), device, place)
        except (*archive.DAMAGE, OSError, RuntimeError) as error:
            raise DataError(f"{path} is not a dimred model, or is damaged. Copy it again, or fit it anew.") from error
    if newer:
        raise DataError(
            f"{path} has format {reader.header['format']}, and this release reads up to {FORMAT}. Upgrade dimred-gpu."
        )
    return model


def _option(value: Any) -> Any:
    if (
        isinstance(value, Unsaved)
        or value is None
        or isinstance(value, str | int | float | np.generic)
        or is_array(value)
    ):
        return value
    if isinstance(value, Mapping):
        return {_option(key): _option(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_option, value))
    if hasattr(value, "to_numpy") or isinstance(value, range):
        return np.asarray(value)
    return Unsaved(getattr(value, "__name__", None) or type(value).__name__)


def _stored(model: Any, statistics: bool) -> Stored:
    if isinstance(model, Pipeline):
        steps = [
            (name, step if step in (None, "passthrough") else _stored(step, statistics)) for name, step in model.steps
        ]
        return Stored("Pipeline", {}, {"steps": steps})
    if type(model) not in (*_MODELS.values(), BagOfWords):
        raise ParameterError(
            f"save takes this library's estimators, or a Pipeline of them, not a {type(model).__name__}."
        )
    check_is_fitted(model)
    if isinstance(model, BagOfWords):
        return _stored_vectorizer(model)._replace(state={"words": model.get_feature_names_out()})
    if not model._solved:
        model._solve_summary()
    names = {*model._results, *_PRIVATE, "n_features_in_", "feature_names_in_", "device_"}
    state = {name: value for name, value in vars(model).items() if name in names}
    if statistics and model._summary is not None:
        state["_summary"] = model._summary
    elif model._summary is not None:
        state["_why_no_summary"] = _NOT_SAVED
    table = getattr(model._summary, "counts", None)
    if not statistics or (table is not None and table.shape == state["counts_"].shape):
        state.pop("counts_", None)  # it is the summary
    if "pca_" in state:
        state["pca_"] = _stored(state["pca_"], statistics=False)
    origin = model._origin
    vectorizer = origin.vectorizer and _stored_vectorizer(origin.vectorizer)
    state["_origin"] = (origin.single, origin.absent_is_zero, origin.roles, vectorizer)
    state["_output"] = getattr(model, "_sklearn_output_config", None)
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None  # which is as random
    return Stored(type(model).__name__, _option(parameters), state)


def _stored_vectorizer(vectorizer: BagOfWords) -> Stored:
    parameters = vectorizer.get_params()
    if parameters["vocabulary"] is not None:  # whatever iterable it was, these are its words in order
        parameters["vocabulary"] = vectorizer.get_feature_names_out().tolist()
    if not isinstance(parameters["stop_words"], str | list | None):
        parameters["stop_words"] = sorted(parameters["stop_words"])
    return Stored("BagOfWords", _option(parameters), {})


def _restored(stored: Stored, device: str | None, place: Any) -> Any:
    kind, parameters, state = stored
    if kind == "Pipeline":
        steps = state["steps"]
        return Pipeline(
            [(name, _restored(step, device, place) if isinstance(step, Stored) else step) for name, step in steps]
        )
    if kind == "BagOfWords":
        vectorizer = BagOfWords(**parameters)
        return vectorizer.fitted_to(state["words"]) if state else vectorizer
    model: Model = _MODELS[kind](**{**parameters, "device": device})
    single, absent_is_zero, roles, vectorizer = state.pop("_origin")
    model._origin = Origin(place, single, absent_is_zero, roles, vectorizer and _restored(vectorizer, device, place))
    if output := state.pop("_output"):
        model._sklearn_output_config = output
    if "pca_" in state:
        state["pca_"] = _restored(state["pca_"], device, place)
    if "counts_" in model._results and hasattr(state.get("_summary"), "counts"):
        state.setdefault("counts_", read_only(state["_summary"].counts))
    model.__dict__.update({"_summary": None, **state})
    model._publish(**{name: state[name] for name in model._results if name in state})
    if vectorizer:
        model._name_columns(model.feature_names_in_)
    return model
