"""Counting by class for CuPy. `kernels` and `launch` say how a kernel is written."""

from __future__ import annotations

import cupy as cp
import numpy as np

from ..places import Array
from ..portable import NotFinite
from ..sparse import Sparse
from .dense import task_grid
from .kernels import DENSE_TASK, SPARSE_TASK
from .launch import Kernel
from .sparse import arrays_of, find_repeats, warp_per_line, without_repeats
from .tables import fill_table

NOT_FINITE, UNSORTED = 0, 1  # positions in `faults`

_count_dense = Kernel(
    "count_dense",
    DENSE_TASK
    + f"""
tables_t* table = tables + group % copies * cells;
for (i64 row = group; row < n; row += groups) {{
    const double value = exact(AT(X, row, column));
    if (!isfinite(value)) faults[{NOT_FINITE}] = 1;
    if (GIVEN(threshold) ? value > threshold[column] : value != 0)
        add(table + codes[row] * width + column, GIVEN(weights) ? weights[row] : 1);
}}
""",
)


_count_sparse = Kernel(
    "count_sparse",
    SPARSE_TASK
    + f"""
tables_t* table = tables + line % copies * cells;
MY_SHARE(at) {{
    const i64 index = indices[at], row = by_column ? index : line, column = by_column ? line : index;
    const double value = exact(data[at]);
    if (!isfinite(value)) faults[{NOT_FINITE}] = 1;
    if (at > start && indices[at - 1] >= index && !faults[{UNSORTED}]) faults[{UNSORTED}] = 1;
    if (GIVEN(threshold) ? (value > threshold[column]) != (threshold[column] < 0) : value != 0)
        add(table + codes[row] * width + column, GIVEN(weights) ? weights[row] : 1);
}}
""",
)


def count_dense(X: Array, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None) -> Array:
    grid, faults = task_grid(X), cp.zeros(2, np.int32)
    table = fill_table(
        _count_dense,
        grid["groups"] * X.shape[1],
        (n_classes, X.shape[1]),
        np.int64 if weights is None else np.float64,
        X.size,
        X=X,
        codes=codes,
        weights=weights,
        threshold=threshold,
        faults=faults,
        **grid,
    )
    if faults.get()[NOT_FINITE]:
        raise NotFinite
    return table


def count_sparse(X: Sparse, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None) -> Array:
    def count(X: Sparse) -> tuple[Array, bool]:
        faults = cp.zeros(2, np.int32)
        table = fill_table(
            _count_sparse,
            warp_per_line(X),
            (n_classes, X.shape[1]),
            np.int64 if weights is None else np.float64,
            X.stored,
            **arrays_of(X),
            by_column=X.by_column,
            width=X.shape[1],
            codes=codes,
            weights=weights,
            threshold=threshold,
            faults=faults,
        )
        found = faults.get()
        if found[NOT_FINITE]:
            raise NotFinite
        return table, bool(found[UNSORTED])

    table, unsorted = count(X)
    if unsorted and find_repeats(X).get()[0]:
        del table
        table, _ = count(without_repeats(X))
    return table
