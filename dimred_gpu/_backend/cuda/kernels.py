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
const Z_t origin = GIVEN(shift) ? as<Z_t>(shift[column]) : (Z_t)0;
double sum = 0, sum_of_squares = 0;
#pragma unroll 4
for (i64 row = group; row < n; row += groups) {
    const Z_t z = multiply_add<Z_t>(-1, origin, as<Z_t>(AT(X, row, column)));
    if (GIVEN(Z)) AT(Z, row, column) = GIVEN(scales) ? multiply_add<Z_t>(z, scales[row], 0) : z;
    const double weighted = GIVEN(weights) ? weights[row] * exact(z) : exact(z);
    sum += weighted;
    sum_of_squares += weighted * exact(z);
}
if (GIVEN(sums)) AT(sums, group, column) = sum;
if (GIVEN(squares)) AT(squares, group, column) = sum_of_squares;
""",
)

add_terms = Kernel(
    "add_terms",
    """
double sum = 0;
#pragma unroll 4
for (i64 term = 0; term < count; ++term) sum += exact(AT(terms, term, task));
AT(total, task / width, task % width) += sum;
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

_PRODUCT = "multiply_add(as<M_t>(data[at]), AT(M, indices[at], column), total)"

# The line of a common word can hold a value for every document, which is too long a walk for one thread.
# So each aligned chunk of values that lies within one line is multiplied by a task of its own.
chunk_times = Kernel(
    "chunk_times",
    f"""
const i64 column = task % k, start = task / k * chunk;
if (indptr[line_of(start, indptr, 0, lines) + 1] < start + chunk) continue;
M_t total = 0;
#pragma unroll 4
for (i64 at = start; at < start + chunk; ++at) total = {_PRODUCT};
AT(chunks, task / k, column) = total;
""",
)

sparse_times = Kernel(
    "sparse_times",
    f"""
const i64 row = task / k, column = task % k, stop = indptr[row + 1];
i64 at = indptr[row];
M_t total = 0;
if (GIVEN(chunks) && stop - at >= 2 * chunk) {{
    const i64 first = (at + chunk - 1) / chunk, last = stop / chunk;
    for (; at < first * chunk; ++at) total = {_PRODUCT};
    double whole = exact(total);
    for (i64 number = first; number < last; ++number) whole += exact(AT(chunks, number, column));
    total = as<M_t>(whole), at = last * chunk;
}}
#pragma unroll 4
for (; at < stop; ++at) total = {_PRODUCT};
AT(product, row, column) = GIVEN(offset) ? multiply_add<M_t>(-1, offset[column], total) : total;
""",
)

# Tasks share out the values, not the lines, whose lengths differ. Where U is narrower than a warp, `lanes`
# tasks take turns within a chunk. A missing U is all ones.
add_transposed_times = Kernel(
    "add_transposed_times",
    """
const i64 column = task % k, number = task / k / lanes, end = (number + 1) * chunk;
double* table = tables + number % copies * cells;
for (i64 at = number * chunk + task / k % lanes, row = 0; at < end && at < stored; at += lanes) {
    row = line_of(at, indptr, row, lines);
    const double value = exact(data[at]), factor = GIVEN(U) ? exact(AT(U, row, column)) : 1;
    add(table + indices[at] * k + column, factor * (squared ? value * value : value));
}
""",
)

# A task pairs one value with all those of its line, so unsorted and repeated indices need no care.
add_upper_gram = Kernel(
    "add_upper_gram",
    """
const i64 line = line_of(task, indptr, 0, lines), row = indices[task], stop = indptr[line + 1];
const double factor = (GIVEN(weights) ? weights[line] : 1) * exact(data[task]);
double* table = tables + line % copies * cells + row * width;
for (i64 at = indptr[line]; at < stop; ++at)
    if (indices[at] >= row) add(table + indices[at], factor * exact(data[at]));
""",
)

# Each row of the copy ends in one entry for each of the `shifted` columns. That entry gathers the column's
# values and its shift, which thus cancel before any product is rounded. `new_data` starts as zeros.
copy_less_shift = Kernel(
    "copy_less_shift",
    SPARSE_TASK
    + f"""
const i64 moved = line * count, tail = stop + moved;
MY_SHARE(at) {{
    const i64 slot = slots[indices[at]];
    new_indices[at + moved] = indices[at];
    if (slot < 0) new_data[at + moved] = exact(data[at]);
    else add(new_data + tail + slot, exact(data[at]));
}}
for (i64 slot = task % {WARP}; slot < count; slot += {WARP}) {{
    new_indices[tail + slot] = shifted[slot];
    add(new_data + tail + slot, -exact(shift[shifted[slot]]));
}}
""",
)

add_to_dense = Kernel("add_to_dense", SPARSE_TASK + "MY_SHARE(at) add(&AT(dense, line, indices[at]), exact(data[at]));")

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
