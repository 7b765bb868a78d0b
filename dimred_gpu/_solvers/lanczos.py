"""Block Lanczos with thick restarts, for the largest eigenvalues of a positive semi-definite operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import Array, Place, beside, move, namespace, own_threads, to_host

# A small residual after a step or two may only mean that the start missed a variance just above the rest.
_LEAST_STEPS = 4


class Operator(NamedTuple):
    """A symmetric matrix known by its products, scaled so that its largest eigenvalue is not far from 1."""

    times: Callable[[Array], Array]
    size: int
    dtype: type[np.floating]
    place: Place
    cost: float
    """Multiply-adds for each vector, to weigh a step against a test for convergence."""
    width: int


class Eigenpairs(NamedTuple):
    values: np.ndarray
    vectors: Array
    """As columns."""
    converged: bool
    steps: int


def block_width(k: int, sparse: bool, on_gpu: bool) -> int:
    """Wide blocks take fewer passes but more vectors in all, which pays only where a pass is bound by memory."""
    return 16 if on_gpu or (k > 8 and not sparse) else 8


def capacity(size: int, k: int, width: int) -> int:
    """The most vectors that the basis holds."""
    wanted = max(k + 24 * width, min(5 * k, 2 * k + 512))
    return size if size < wanted + 2 * width else wanted


def largest_eigenpairs(operator: Operator, k: int, rtol: float, atol: float, most_steps: int, seed: int) -> Eigenpairs:
    """The k largest, each with a residual of at most rtol λ + atol λ₁ if they converged."""
    random = np.random.default_rng(seed)
    width = operator.width
    with own_threads():
        while True:
            pairs = _iterate(operator, k, min(width, operator.size), rtol, atol, most_steps, random)
            if not pairs.converged or not _may_hide_copies(pairs.values, width, rtol, atol):
                return pairs
            width = min(4 * width, k)


def _may_hide_copies(values: np.ndarray, width: int, rtol: float, atol: float) -> bool:
    """A block finds a repeated eigenvalue only as often as it is wide, then moves on to smaller ones."""
    if width >= len(values):
        return False
    allowed = rtol * values + atol * values[0]
    first, last, allowed = values[: len(values) - width + 1], values[width - 1 :], allowed[width - 1 :]
    return bool(np.any((first - last <= 30 * allowed) & (first - values[-1] > allowed)))


class _Basis:
    """Orthonormal vectors, stored as rows."""

    def __init__(self, operator: Operator, most: int, random: np.random.Generator) -> None:
        self._operator, self._random = operator, random
        sample = self.small(np.zeros(1))
        self.xp = namespace(sample)
        self._rows = self.xp.empty((most, operator.size), dtype=sample.dtype, device=sample.device)
        self.count = 0

    def small(self, matrix: np.ndarray) -> Array:
        return move(np.ascontiguousarray(matrix, self._operator.dtype), self._operator.place)

    def random_block(self, width: int) -> Array:
        shape = (self._operator.size, width)
        return self.small((self._random.random(shape, np.float32) - 0.5) * (12 / shape[0]) ** 0.5)

    def append(self, block: Array) -> None:
        self._rows[self.count : self.count + block.shape[1], :] = block.T
        self.count += block.shape[1]

    def combine(self, coefficients: np.ndarray) -> Array:
        return backend.times(self._rows[: self.count, :].T, None, self.small(coefficients))

    def restart(self, coefficients: np.ndarray) -> None:
        kept = self.combine(coefficients)
        self.count = 0
        self.append(kept)

    def remove_from(self, block: Array, first: int = 0) -> tuple[Array, np.ndarray]:
        """The block without its parts along the vectors from `first` on, and the sizes of those parts."""
        if self.count == 0:
            return block, np.zeros((0, block.shape[1]))
        vectors = self._rows[first : self.count, :].T
        parts = backend.transposed_times(vectors, None, block)
        return block - backend.times(vectors, None, self.xp.astype(parts, block.dtype)), to_host(parts)

    def inner_products(self, block: Array) -> np.ndarray:
        return to_host(backend.gram(block, None, None, self.xp.float64)[1])

    def orthonormal(self, block: Array, products: np.ndarray, removed: np.ndarray) -> Array:
        """Orthonormal vectors outside the basis that span a block from which `removed` was just taken."""
        while True:
            squares, rotation = np.linalg.eigh(products)
            before = squares[-1] + np.square(removed).sum(axis=0).max()
            if squares[0] > 1e-8 * before > 1e-60:
                block = backend.times(block, None, self.small(rotation / np.sqrt(squares)))
                if squares[0] > 0.01 * before:  # too little cancelled for rounding to matter
                    return block
            else:
                # Noise at the level of rounding turns directions that have run out into fresh ones.
                level = float(np.finfo(self._operator.dtype).eps * before**0.5) if before > 1e-50 else 1.0
                block = self.xp.linalg.qr(block + level * self.random_block(block.shape[1]))[0]
            block, removed = self.remove_from(block)
            products = self.inner_products(block)

    def fresh(self, width: int) -> Array:
        block, removed = self.remove_from(self.random_block(width))
        return self.orthonormal(block, self.inner_products(block), removed)


def _iterate(
    operator: Operator,
    k: int,
    width: int,
    rtol: float,
    atol: float,
    most_steps: int,
    random: np.random.Generator,
) -> Eigenpairs:
    size, most = operator.size, capacity(operator.size, k, width)
    basis = _Basis(operator, most, random)
    projected = np.zeros((most, most))
    block = basis.fresh(width)
    step = coupled_from = 0
    unchecked_work, next_check = 0.0, max(_LEAST_STEPS, k // width + 2)
    while True:
        step += 1
        start = basis.count
        basis.append(block)
        count = basis.count
        # Nearly all of the product lies along the latest blocks; the full sweep then only mops up rounding.
        rest, near = basis.remove_from(operator.times(block), coupled_from)
        rest, far = basis.remove_from(rest)
        projected[:count, start:count] = far
        projected[coupled_from:count, start:count] += near
        coupled_from = start
        products = basis.inner_products(rest)

        is_full = most < size and count + width > most
        is_last = count == size or (step >= most_steps and count >= k)
        unchecked_work += width * (operator.cost + 2 * size * count)
        if is_full or is_last or (step >= next_check and unchecked_work > 20 * count**3):
            unchecked_work = 0.0
            values, vectors = _descending_eigh(projected[:count, :count], operator.place)
            tails = vectors[start:, :k]
            residuals = np.sqrt(np.abs(np.einsum("ik,ik->k", tails, products @ tails)))
            waiting = int(np.count_nonzero(~(residuals <= rtol * values[:k] + atol * values[0])))
            converged = count == size or waiting == 0
            next_check = step + 1 + 3 * waiting // (2 * width)  # a step seldom finishes as many as it is wide
            if converged or is_last:
                return Eigenpairs(values[:k], basis.combine(vectors[:, :k]), converged, step)

        block = basis.orthonormal(rest, products, far) if size - count > width else basis.fresh(size - count)
        if is_full:
            kept = k + (most - k) // 3
            basis.restart(vectors[:, :kept])
            projected[:] = 0
            projected[:kept, :kept] = np.diag(values[:kept])
            coupled_from = 0


def _descending_eigh(upper: np.ndarray, place: Place) -> tuple[np.ndarray, np.ndarray]:
    if len(upper) <= 512:
        values, vectors = np.linalg.eigh(upper, "U")
    else:
        values, vectors = to_host(backend.eigh(move(np.triu(upper) + np.triu(upper, 1).T, place)))
    return values[::-1], vectors[:, ::-1]


def orthonormal_rows(rows: Array, count: int, seed: int) -> Array:
    """`count` orthonormal rows: the given, nearly orthogonal ones made so in order, then arbitrary others."""
    xp = namespace(rows)
    given, size = rows.shape
    if given:
        lower = xp.linalg.cholesky(backend.gram(rows.T, None, None, xp.float64)[1])
        rows = backend.times(rows.T, None, xp.astype(xp.linalg.inv(lower).T, rows.dtype)).T
    if given == count:
        return rows
    others = xp.astype(beside(np.random.default_rng(seed).random((size, count - given)) - 0.5, rows), rows.dtype)
    for _ in range(2):
        others = xp.linalg.qr(others - rows.T @ (rows @ others) if given else others)[0]
    return xp.concat([rows, others.T])
