"""Pictures of fitted models. Each function draws on `ax`, or on a new pyplot figure, and returns the Axes."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("Plots need matplotlib, from the extra 'plot': pip install 'dimred-gpu[plot]'") from error

from ._choosing import cv_curve, scores, scree
from ._columns import coefficients, loadings
from ._rows import biplot, outliers, predicted

__all__ = ["biplot", "coefficients", "cv_curve", "loadings", "outliers", "predicted", "scores", "scree"]
