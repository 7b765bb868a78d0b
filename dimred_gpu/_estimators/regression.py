"""Principal component regression."""

from __future__ import annotations

from .._data.source import Source
from .._parameters import is_among, is_count, is_share, require
from .._solvers import regression
from .._solvers.result import Decomposition
from .fitted import Result, Results, Seen
from .linear import MOST_COVARIANCE, LinearModel
from .pca import PCA

_LARGE_DATA_COMPONENTS = 100


class PCRegression(LinearModel):
    """Least squares on the leading principal components, with their number cross-validated.

    Parameters
    ----------
    n_components : int, float, "cv", "knee", "mle" or None, default="cv"
        "cv" tries every k from 1 up, fitting the PCA on each fold's training rows. The rest are as in `PCA`.
    cv : int, splitter or list of (train, test) indices, default=5
        A number means unshuffled `KFold`, or `GroupKFold` if there are groups, for every kind of input.
    rule : {"best", "one_se"}, default="best"
        The k with the least error, or the smallest within one standard error of that.
    standardize : bool, default=False
        Divide each column by its sample standard deviation in the training rows.
    max_components : int, default=None
        The largest k that "cv" tries. By default all, or 100 if rows and columns both number over 4,096.
    cross_validate : bool, default=False
        Have `fit` find the cross-validated errors even where `n_components` is not "cv", if there are rows enough.
    device, verbose, max_memory
        As in `PCA`.

    Attributes
    ----------
    n_components_ : int
    coef_ : array of shape (n_features_in_,) or (n_targets, n_features_in_)
        In the original units. Null components get no coefficient.
    intercept_ : float or array of shape (n_targets,)
    cv_errors_ : array of shape (n_folds, largest k)
        Mean squared error, averaged over the targets; column j is for j + 1 components.
    cv_target_errors_ : array of shape (n_folds, largest k, n_targets)
        The same for each target.
    cv_baseline_errors_ : array of shape (n_folds, n_targets)
        The error of predicting the training rows' mean.
    mean_, var_, y_var_, n_samples_
        The columns' means and variances, the targets' variances, and the number of rows.
    x_loadings_ : array of shape (n_features_in_, n_components_)
        The components, as columns.
    pca_ : PCA

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from dimred_gpu import PCRegression
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PCRegression(rule="one_se").fit(X, y)
    >>> model.n_components_, model.cv_errors_.shape
    (4, (5, 10))
    >>> model.predict(X[:2]).round()
    array([193.,  62.])
    """

    _method = regression.PRINCIPAL_COMPONENTS

    pca_ = Result("pca")
    x_loadings_ = Result()

    def _check_options(self) -> None:
        k = self.n_components
        is_valid = is_count(k, 1) or is_share(k) or is_among(k, [None, "cv", "knee", "mle"])
        require(is_valid, "n_components", k, "'cv', a count from 1, a share between 0 and 1, 'knee', 'mle' or None")
        super()._check_options()

    def _most_components(self, source: Source) -> int | None:
        return _LARGE_DATA_COMPONENTS if min(source.rows, source.width) > MOST_COVARIANCE else None

    def _details(self, line: regression.Line, seen: Seen) -> Results:
        model = line.detail
        assert isinstance(model, Decomposition)
        pca = PCA(len(model.variances), standardize=self.standardize, device=self.device, max_memory=self.max_memory)
        seen = seen._replace(summary=model.summary, terms={})
        return {"pca_": pca._adopt(seen, pca._results_of(model, seen))}

    def _completed(self, results: Results, seen: Seen) -> Results:
        return super()._completed(results, seen) | {"x_loadings_": results["pca_"].components_.T}
