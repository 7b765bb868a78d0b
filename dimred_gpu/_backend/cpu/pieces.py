"""How compiled code reads a dense matrix: in square pieces, whether it is stored by rows or by columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..portable import is_by_columns
from .vector_code import Memory, Value


class Rows(NamedTuple):
    """X - shift. Outside of compiled code its fields are the arrays and numbers that they stand for inside."""

    X: Memory
    by_columns: bool
    stride: Value
    height: Value
    width: Value
    shift: Memory
    """In the dtype to work in, and padded to whole vectors."""
    pace: Value
    fetched: Memory
    """How far the coming rows have been prefetched, which goes on by `pace` at each step; both in 256ths of a value."""

    def part(self, start: Value, most: Value | int) -> Rows:
        X = self.X + (start if self.by_columns else start * self.stride)
        return self._replace(X=X, height=(self.height - start).at_most(most))

    def pieces(self) -> Iterator[tuple[Value, Value, list[Value]]]:
        """Each piece's first row and column, and its rows as vectors. Lanes past the last column hold anything."""
        code, by_columns = self.X.code, self.by_columns
        for outer in code.range(0, self.width if by_columns else self.height, code.lanes):
            for inner in code.range(0, self.height if by_columns else self.width, code.lanes):
                numbers = [outer + i for i in range(code.lanes)]
                if by_columns:
                    numbers = [number.at_most(self.width - 1) for number in numbers]
                lines = [self.X.vector(number * self.stride + inner).astype(self.shift.dtype) for number in numbers]
                if self.X.dtype == bool:
                    lines = [line.at_most(1) for line in lines]
                row, column = (inner, outer) if by_columns else (outer, inner)
                shift = self.shift.vector(column)
                yield row, column, [line - shift for line in (_transposed(lines) if by_columns else lines)]

    def coming(self, start: Value) -> Rows:
        """The rows from this one on, of which none have been prefetched yet."""
        self.fetched[0] = start * 0
        return self.part(start, self.height)

    def fetched_during(self, stop: Value, step: int, carrying: list[Value], rows: int) -> Iterator[Value]:
        """As `Code.range`, and meanwhile prefetch more of the first rows, since reading X takes as long as the rest."""
        carrying.append(self.fetched[0])
        for index in self.X.code.range(0, stop, step, carrying):
            yield index
            item = carrying[-1] // 256
            self.X.prefetch(item // rows * self.stride + (item & rows - 1) if self.by_columns else item)
            carrying[-1] += self.pace
        self.fetched[0] = carrying.pop()


def rows_of(X: np.ndarray, shift: np.ndarray, steps_a_row: float) -> Rows:
    """Prefetching is spread over the steps that `fetched_during` takes for each row, at most a cache line in each."""
    by_columns, pace = is_by_columns(X), int(256 * min(64 / X.itemsize, X.shape[1] / steps_a_row))
    stride = X.strides[by_columns] // X.itemsize
    return Rows._make((X, by_columns, stride, *X.shape, shift, pace, np.zeros(1, np.int64)))


def in_pairs(join: Callable[[Value, Value], Value], values: list[Value]) -> Value:
    """Sums that are joined like this round less, and need not wait for one another."""
    return values[0] if len(values) == 1 else in_pairs(join, list(map(join, values[::2], values[1::2])))


def _transposed(vectors: list[Value]) -> list[Value]:
    """Each round interleaves the first half of the vectors with the second."""
    size = len(vectors)
    half = size // 2
    orders = [[start + lane // 2 + lane % 2 * size for lane in range(size)] for start in (0, half)]
    for _ in range(half.bit_length()):
        halves = list(zip(vectors[:half], vectors[half:], strict=True))
        vectors = [a.shuffled(b, order) for a, b in halves for order in orders]
    return vectors
