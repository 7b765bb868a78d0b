"""Block Lanczos with thick restarts, for the largest eigenvalues of a positive semi-definite operator."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import Array, Place, Tuning, move, namespace, own_threads, to_host
from .._backend.tuning import CPU
from .request import Tail

# A small residual after a step or two may only mean that the start missed a variance just above the rest.
_LEAST_STEPS = 4
_ROUGHLY = 0.05  # the relative residual of a value that is worth reporting in the tail


class Operator(NamedTuple):
    """A symmetric matrix known by its products, scaled so that its largest eigenvalue is not far from 1."""

    times: Callable[[Array], Array]
    size: int
    dtype: type[np.floating]
    place: Place
    seconds: float
    """An estimate for one step, to weigh it against a test for convergence."""
    width: int
    """How many vectors to multiply at once."""


class Tolerance(NamedTuple):
    """A residual may be rtol λ + atol λ₁."""

    rtol: float
    atol: float

    def allowed(self, values: np.ndarray) -> np.ndarray:
        return self.rtol * values + self.atol * values[0]


class Converged(NamedTuple):
    values: np.ndarray
    vectors: Array
    """As columns."""
    tail: Tail


def eigh_seconds(size: int, tuning: Tuning) -> float:
    return size**3 / tuning.eigh_cubes + size**2 * 40 / tuning.values_read + size * tuning.column_seconds


def capacity(size: int, k: int, width: int) -> int:
    """The most vectors that the basis holds."""
    wanted = max(k + 24 * width, min(5 * k, 2 * k + 512))
    return size if size < wanted + 2 * width else wanted


def largest_eigenpairs(
    operator: Operator, k: int, tolerance: Tolerance, most_steps: int, seed: int
) -> Converged | None:
    """The k largest, or None if they have not converged after so many steps."""
    random = np.random.default_rng(seed)
    width = operator.width
    with own_threads():
        while True:
            pairs = _iterate(operator._replace(width=min(width, operator.size)), k, tolerance, most_steps, random)
            if pairs is None or not _may_hide_copies(pairs.values, width, tolerance):
                return pairs
            width = min(4 * width, k)


def _may_hide_copies(values: np.ndarray, width: int, tolerance: Tolerance) -> bool:
    """A block finds a repeated eigenvalue only as often as it is wide, then moves on to smaller ones."""
    if width >= len(values):
        return False
    first, last, allowed = (
        values[: len(values) - width + 1],
        values[width - 1 :],
        tolerance.allowed(values)[width - 1 :],
    )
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

    def remove_from(self, block: Array, first: int = 0) -> tuple[Array, Array]:
        """The block without its parts along the vectors from `first` on, and the sizes of those parts."""
        if self.count == 0:
            return block, np.zeros((0, block.shape[1]))
        vectors = self._rows[first : self.count, :].T
        parts = backend.transposed_times(vectors, None, block)
        return block - backend.times(vectors, None, self.xp.astype(parts, block.dtype)), parts

    def inner_products(self, block: Array) -> Array:
        return backend.gram(block, None, None, self.xp.float64).products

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
            products, removed = to_host((self.inner_products(block), removed))

    def fresh(self, width: int) -> Array:
        block, removed = self.remove_from(self.random_block(width))
        return self.orthonormal(block, *to_host((self.inner_products(block), removed)))


def _iterate(
    operator: Operator, k: int, tolerance: Tolerance, most_steps: int, random: np.random.Generator
) -> Converged | None:
    size, width = operator.size, operator.width
    most = capacity(size, k, width)
    basis = _Basis(operator, most, random)
    projected = np.zeros((most, most))
    block = basis.fresh(width)
    step = coupled_from = 0
    has_restarted = False
    next_test = max(_LEAST_STEPS, 2 * k // width + 2)
    while True:
        step += 1
        start = basis.count
        basis.append(block)
        count = basis.count
        # Nearly all of the product lies along the latest blocks; the full sweep then only mops up rounding.
        rest, near = basis.remove_from(operator.times(block), coupled_from)
        rest, far = basis.remove_from(rest)
        near, far, products = to_host((near, far, basis.inner_products(rest)))
        projected[:count, start:count] = far
        projected[coupled_from:count, start:count] += near
        coupled_from = start

        is_full = most < size and count + width > most
        is_last = count == size or (step >= most_steps and count >= k)
        if is_full or is_last or step >= next_test:
            values, vectors = _descending_eigh(projected[:count, :count], operator.place)
            ends = vectors[start:]
            residuals = np.sqrt(np.abs(np.einsum("ik,ik->k", ends, products @ ends))) * (count < size)
            allowed = tolerance.allowed(values[:k])
            if not has_restarted:
                nodes, weights = values.clip(0), np.square(vectors[:width]).sum(axis=0)
            if (residuals[:k] <= allowed).all():
                known = k + int(np.argmax(np.append(residuals[k:] > _ROUGHLY * values[k:], True)))
                tail = Tail(values[k:known], _level(nodes[known:], weights[known:]))
                return Converged(values[:k], basis.combine(vectors[:, :k]), tail)
            if is_last:
                return None
            next_test = step + _steps_until_test(operator, count, residuals[:k] / np.maximum(allowed, 1e-100))

        block = basis.orthonormal(rest, products, far) if size - count > width else basis.fresh(size - count)
        if is_full:
            kept = k + (most - k) // 3
            basis.restart(vectors[:, :kept])
            projected[:] = 0
            projected[:kept, :kept] = np.diag(values[:kept])
            coupled_from, has_restarted = 0, True


def _level(nodes: np.ndarray, weights: np.ndarray) -> float:
    """Σλ² / Σλ by Gauss quadrature: a random start has about the same part along every eigenvector."""
    return float(weights @ nodes**2 / (weights @ nodes or 1))


def _steps_until_test(operator: Operator, count: int, excess: np.ndarray) -> int:
    """`excess` is each residual over what is allowed, with `count` vectors in the basis.

    A test for convergence is an eigendecomposition, which may take as long as several steps. Where it does, go about
    as far as is likely to be needed: a step finishes a third as many pairs as it is wide, and gains one digit at best.
    """
    cost = min(eigh_seconds(count, tuning) for tuning in (CPU, backend.tuning_of(operator.place))) / operator.seconds
    likely = max(3.3 * np.count_nonzero(excess > 1) / operator.width, float(np.log10(excess.max())))
    return ceil(likely / 2 if cost < 0.1 else likely + min(cost, 2))


def _descending_eigh(upper: np.ndarray, place: Place) -> tuple[np.ndarray, np.ndarray]:
    if eigh_seconds(len(upper), CPU) <= eigh_seconds(len(upper), backend.tuning_of(place)):
        values, vectors = np.linalg.eigh(upper, "U")
    else:
        values, vectors = to_host(backend.eigh(move(np.triu(upper) + np.triu(upper, 1).T, place)))
    return values[::-1], vectors[:, ::-1]
