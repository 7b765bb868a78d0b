"""The CUDA kernels. They check no bounds: indices and class codes were validated on the way in.

None uses a barrier, a shuffle or shared memory, so each also runs as plain C++ in the tests. A `tables`
argument holds `copies` tables, to be added up afterwards: atomic additions to one cell wait for each other.
"""

from __future__ import annotations

from .launch import WARP, Kernel

# A task takes every groups-th row of one column. Neighbouring tasks read neighbouring addresses.
DENSE_TASK = """
const i64 column = by_columns ? task / groups : task % width;
const i64 group = by_columns ? task % groups : task / width;
"""

# A warp shares one line: a row, or a column if the matrix is stored so.
SPARSE_TASK = f"""
const i64 line = task / {WARP}, start = indptr[line], stop = indptr[line + 1];
#define MY_SHARE(at) for (i64 at = start + task % {WARP}; at < stop; at += {WARP})
"""

shift_and_sum = Kernel(
    "shift_and_sum",
    DENSE_TASK
    + """
const Z_t origin = GIVEN(shift) ? (Z_t)shift[column] : (Z_t)0;
double sum = 0, sum_of_squares = 0;
#pragma unroll 4
for (i64 row = group; row < n; row += groups) {
    const Z_t z = (Z_t)AT(X, row, column) - origin;
    if (GIVEN(Z)) AT(Z, row, column) = GIVEN(scales) ? z * (Z_t)scales[row] : z;
    const double weighted = GIVEN(weights) ? weights[row] * z : (double)z;
    sum += weighted;
    sum_of_squares += weighted * z;
}
if (GIVEN(sums)) AT(sums, group, column) = sum;
if (GIVEN(squares)) AT(squares, group, column) = sum_of_squares;
""",
)

mirror_upper = Kernel(
    "mirror_upper",
    """
const i64 row = task / width, column = task % width;
if (row > column) AT(matrix, row, column) = AT(matrix, column, row);
""",
)


# Each line has a hash table in `slots`, twice its length so that a probe always ends. The first entry
# to claim an index owns it, and `merged` gathers the values of that index at the owner's position.
find_repeats = Kernel(
    "find_repeats",
    SPARSE_TASK
    + """
const i64 size = 2 * (stop - start);
MY_SHARE(at) {
    const unsigned hash = (unsigned)indices[at] * 2654435761u;
    i64 slot = (unsigned long long)hash * size >> 32, owner = at;
    while (const unsigned claim = atomicCAS(slots + 2 * start + slot, 0u, (unsigned)(at - start + 1))) {
        if (indices[start + claim - 1] == indices[at]) {
            owner = start + claim - 1;
            *repeated = 1;
            break;
        }
        if (++slot == size) slot = 0;
    }
    if (GIVEN(merged)) add(merged + owner, exact(data[at]));
}
""",
)

sparse_times = Kernel(
    "sparse_times",
    """
const i64 row = task / k, column = task % k, stop = indptr[row + 1];
M_t total = 0;
#pragma unroll 4
for (i64 at = indptr[row]; at < stop; ++at) total += (M_t)data[at] * AT(M, indices[at], column);
AT(product, row, column) = GIVEN(offset) ? total - (M_t)offset[column] : total;
""",
)

# Where U is narrower than a warp, `lanes` tasks share the values of a row. A missing U is all ones.
add_transposed_times = Kernel(
    "add_transposed_times",
    """
const i64 column = task % k, lane = task / k % lanes, row = task / k / lanes, stop = indptr[row + 1];
const double factor = GIVEN(U) ? AT(U, row, column) : 1;
double* table = tables + row % copies * cells;
for (i64 at = indptr[row] + lane; at < stop; at += lanes) {
    const double value = data[at];
    add(table + indices[at] * k + column, factor * (squared ? value * value : value));
}
""",
)

# Every ordered pair is visited, so unsorted and repeated indices need no care.
add_upper_gram = Kernel(
    "add_upper_gram",
    SPARSE_TASK
    + """
double* table = tables + line % copies * cells;
for (i64 left = start; left < stop; ++left) {
    const i64 row = indices[left];
    const double factor = (GIVEN(weights) ? weights[line] : 1) * (double)data[left];
    MY_SHARE(at) if (indices[at] >= row) add(table + row * width + indices[at], factor * (double)data[at]);
}
""",
)

add_to_dense = Kernel(
    "add_to_dense", SPARSE_TASK + "MY_SHARE(at) add(&AT(dense, line, indices[at]), (double)data[at]);"
)

# `indptr` describes the copy, and `sources` says where each of its lines starts in the original.
copy_lines = Kernel(
    "copy_lines",
    SPARSE_TASK
    + """
MY_SHARE(at) {
    new_data[at] = data[sources[line] + (at - start)];
    new_indices[at] = indices[sources[line] + (at - start)];
}
""",
)
