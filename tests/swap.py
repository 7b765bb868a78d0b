"""A pytest plugin that runs scikit-learn's own tests of PCA on ours. docs/development.md has the command."""

import re

import pytest
import sklearn.decomposition

import dimred_gpu

sklearn.decomposition.PCA = dimred_gpu.PCA

# Each is a row of the table in docs/scikit-learn.md.
DIFFERENCES = {
    r"test_sparse_pca_solver_error|test_pca_validation\[(arpack|randomized)|test_n_components_none.*arpack": "no limit",
    r"test_pca_validation\[auto|test_n_components_mle_error|test_fit_mle_too_few_samples": "other words",
    r"test_pca_score\[": "whitening does not change the likelihood",
    r"test_pca_zero_noise_variance_edge_cases": "a singular model has no likelihood",
    r"test_pca_svd_solver_auto": "other solvers",
    r"test_pca_n_components_mostly_explained_variance_ratio": "a share that is met exactly is enough",
}


def pytest_itemcollected(item):
    for pattern, reason in DIFFERENCES.items():
        if re.match(pattern, item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
