"""Moments and factors: moving their columns, and keeping the training rows out of them."""

import numpy as np
import pytest
from oracles import close, correlated

from dimred_gpu._summaries.block import Block
from dimred_gpu._summaries.block_moments import factor_of, scatter_of

JOBS = [scatter_of, factor_of]


def assert_describes(summary, X):
    close(summary.centre.mean, X.mean(axis=0))
    close(summary.as_moments().scatter, np.cov(X.T) * (len(X) - 1), atol=1e-10)


@pytest.mark.parametrize("job", JOBS)
def test_columns_move_and_targets_stay_last(job):
    X = correlated(30, 5, mean=3)
    moved = job(Block(X)).reindexed(np.array([3, -1, 0]), 4)
    assert_describes(moved, np.column_stack([X[:, 2], np.zeros((30, 2)), X[:, 0], X[:, 3:]]))


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("batches", [1, 6])
def test_anonymous_summaries_are_alike_for_all_rows_with_one_scatter(job, batches):
    X = np.column_stack([np.full(6, 2.0), correlated(6, 20, mean=50)])
    basis = np.linalg.qr(np.column_stack([np.ones(6), correlated(6, 5, seed=1)]))[0]
    others = X - 2 * np.outer(basis[:, 1], basis[:, 1] @ (X - X.mean(axis=0)))
    found = []
    for rows in (X, others):
        summary, *rest = (job(Block(batch)) for batch in np.split(rows, batches))
        for more in rest:
            summary = summary.merge(more)
        found.append(summary.anonymous())
        assert_describes(found[-1], X)
    close(found[0].centre.shift, found[1].centre.shift)
    close(found[0][1], found[1][1], atol=1e-10)
