"""PCA and feature selection for bags of words, on NumPy or CuPy arrays."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ._data.dataset import Dataset as Dataset
    from ._errors import ConvergenceError as ConvergenceError
    from ._errors import DataError as DataError
    from ._errors import Notice as Notice
    from ._errors import ParameterError as ParameterError
    from ._estimators.pca import PCA as PCA
    from ._estimators.pls import PLSRegression as PLSRegression
    from ._estimators.regression import PCRegression as PCRegression
    from ._estimators.scores import bi_normal_separation as bi_normal_separation
    from ._estimators.scores import chi_square as chi_square
    from ._estimators.scores import document_frequency as document_frequency
    from ._estimators.scores import f_classif as f_classif
    from ._estimators.scores import f_regression as f_regression
    from ._estimators.scores import gain_ratio as gain_ratio
    from ._estimators.scores import impurity as impurity
    from ._estimators.scores import information_gain as information_gain
    from ._estimators.scores import posterior_variance as posterior_variance
    from ._estimators.scores import variance_reduction as variance_reduction
    from ._estimators.selector import FeatureSelector as FeatureSelector
    from ._text.bag_of_words import BagOfWords as BagOfWords
    from .io._models import load as load
    from .io._models import save as save

# Imported on first use, so that `dimred --help` does not wait for scikit-learn.
_NAMES = {
    "_data.dataset": "Dataset",
    "_errors": "ConvergenceError DataError Notice ParameterError",
    "_estimators.pca": "PCA",
    "_estimators.pls": "PLSRegression",
    "_estimators.regression": "PCRegression",
    "_estimators.selector": "FeatureSelector",
    "_estimators.scores": "bi_normal_separation chi_square document_frequency f_classif f_regression gain_ratio "
    "impurity information_gain posterior_variance variance_reduction",
    "io._models": "load save",
    "_text.bag_of_words": "BagOfWords",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name in ("io", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] != "_errors":
        import sklearn.base  # noqa: F401  Deeper in the stack, Python 3.11 takes a tenth of a second longer over it.
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "io", "plot", "__version__"]
