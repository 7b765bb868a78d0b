"""Counting by class for CuPy. `kernels` and `launch` say how a kernel is written."""

from __future__ import annotations

import cupy as cp
import numpy as np

from ..portable import NotFinite
from ..protocol import EDGES, FRACTIONAL, LARGE, LARGE_FROM, NEGATIVE, SMALL, Counted
from ..sparse import Sparse
from ..standard import Array
from .dense import task_grid
from .kernels import DENSE_TASK, SPARSE_TASK
from .launch import Kernel
from .sparse import arrays_of, find_repeats, warp_per_line, without_repeats
from .tables import fill_table

_NOT_FINITE, _UNSORTED = 16, 32  # faults, as bits above the kinds of value


def _mark(bit: int, condition: str) -> str:
    """Each bit of a column's marks has a byte to itself, so that setting one needs no atomic operation."""
    cell = f"marks[8 * column + {bit.bit_length() - 1}]"
    return f"if (({condition}) && !{cell}) {cell} = 1;"


_COUNT_VALUE = f"""
const double weight = GIVEN(weights) ? weights[row] : 1, size = value < 0 ? -value : value;
{_mark(_NOT_FINITE, "!isfinite(value)")}
if (!GIVEN(threshold) && value != 0 && value != 1 && weight != 0) {{
    {_mark(NEGATIVE, "value < 0")}
    {_mark(FRACTIONAL, "size < 0x1p52 && (double)(i64)size != size")}
    {_mark(SMALL, f"size > 1 && size < {LARGE_FROM}")}
    {_mark(LARGE, f"size >= {LARGE_FROM}")}
}}
if (GIVEN(threshold) ? (value > threshold[column]) != (sparse && threshold[column] < 0) : value != 0)
    add(table + codes[row] * width + column, weight);
"""

_count_dense = Kernel(
    "count_dense",
    f"""{DENSE_TASK}
tables_t* table = tables + group % copies * cells;
const bool sparse = false;
for (i64 row = group; row < n; row += groups) {{
    const double value = exact(AT(X, row, column));
    {_COUNT_VALUE}
}}
""",
)

_count_sparse = Kernel(
    "count_sparse",
    f"""{SPARSE_TASK}
tables_t* table = tables + line % copies * cells;
const bool sparse = true;
MY_SHARE(at) {{
    const i64 index = indices[at], row = by_column ? index : line, column = by_column ? line : index;
    const double value = exact(data[at]);
    {_mark(_UNSORTED, "at > start && indices[at - 1] >= index")}
    {_COUNT_VALUE}
}}
""",
)

_ADD_TO_BIN = f"""
i64 bin = 0;
for (int step = {(EDGES + 1) // 2}; step; step /= 2) bin += value > AT(edges, column, bin + step - 1) ? step : 0;
add(table + (codes[row] * width + column) * {EDGES + 1} + bin, GIVEN(weights) ? weights[row] : 1);
"""

_bin_dense = Kernel(
    "bin_dense",
    f"""{DENSE_TASK}
tables_t* table = tables + group % copies * cells;
for (i64 row = group; row < n; row += groups) {{
    const double value = exact(AT(X, row, column));
    {_ADD_TO_BIN}
}}
""",
)

_bin_sparse = Kernel(
    "bin_sparse",
    f"""{SPARSE_TASK}
tables_t* table = tables + line % copies * cells;
MY_SHARE(at) {{
    const i64 row = line, column = indices[at];
    const double value = exact(data[at]);
    if (value == 0) continue;
    {_ADD_TO_BIN}
}}
""",
)

_sum_entropies = Kernel(
    "sum_entropies",
    """
double total = 0;
for (i64 line = 0; line < height; ++line) {
    const double size = AT(sizes, line, task), count = AT(table, line, task);
    const double fewer = count < size - count ? count : size - count;
    if (fewer > 0) total -= fewer * log(fewer / size) + (size - fewer) * log1p(-fewer / size);
}
totals[task] = total;
""",
)


def _count(kernel: Kernel, tasks: int, shape: tuple[int, int], values: int, **arguments: Array) -> Counted:
    marks = cp.zeros(8 * shape[1], np.uint8)
    dtype = np.int64 if arguments["weights"] is None else np.float64
    table = fill_table(kernel, tasks, shape, dtype, values, marks=marks, **arguments)
    found = np.packbits(marks.get(), bitorder="little")
    if (found & _NOT_FINITE).any():
        raise NotFinite
    return Counted(table, found)


def count_dense(X: Array, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None) -> Counted:
    grid, given = task_grid(X), {"X": X, "codes": codes, "weights": weights, "threshold": threshold}
    return _count(_count_dense, grid["groups"] * X.shape[1], (n_classes, X.shape[1]), X.size, **given, **grid)


def count_sparse(X: Sparse, codes: Array, n_classes: int, weights: Array | None, threshold: Array | None) -> Counted:
    def count(X: Sparse) -> Counted:
        given = {"by_column": X.by_column, "codes": codes, "weights": weights, "threshold": threshold}
        shape = (n_classes, X.shape[1])
        return _count(_count_sparse, warp_per_line(X), shape, X.stored, width=shape[1], **arrays_of(X), **given)

    table, marks = count(X)
    if (marks & _UNSORTED).any() and find_repeats(X).get()[0]:
        del table
        table, marks = count(without_repeats(X))
    return Counted(table, marks & (_NOT_FINITE - 1))


def count_by_bin(X: Array | Sparse, codes: Array, n_classes: int, weights: Array | None, edges: Array) -> Array:
    width, dtype = X.shape[1], np.int64 if weights is None else np.float64
    if isinstance(X, Sparse):
        kernel, tasks, values, given = _bin_sparse, warp_per_line(X), X.stored, arrays_of(without_repeats(X))
    else:
        given = {"X": X, **task_grid(X)}
        kernel, tasks, values = _bin_dense, given["groups"] * width, X.size
    given |= {"width": width, "codes": codes, "weights": weights, "edges": edges}
    table = fill_table(kernel, tasks, (n_classes, width * (EDGES + 1)), dtype, values, **given)
    return table.reshape(n_classes, width, EDGES + 1)


def sum_entropies(table: Array, sizes: Array) -> Array:
    totals = cp.empty(table.shape[1])
    _sum_entropies(
        len(totals), table=table, sizes=cp.broadcast_to(sizes, table.shape), height=len(table), totals=totals
    )
    return totals
