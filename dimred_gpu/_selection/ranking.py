"""Features in order of merit, the same on every backend."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .._backend import Array, beside, namespace, to_host
from .._cuts import knee_cut, share_cut
from .._errors import Option, ParameterError
from .criteria import Criterion
from .table import Table

_KEEP_36_BITS = 2.0**17 + 1


class Ranking(NamedTuple):
    scores: Array
    class_scores: Array | None
    order: Array
    usable: int
    """How many features occur and pass min_df. They come first in the order."""
    allowed: int
    """How many pass min_df, which those that never occur do if it is zero."""

    def cut(self, k: float | str) -> int:
        """The number to keep for a share or "knee"."""
        xp = namespace(self.scores)
        values = to_host(rounded(xp.take(self.scores, self.order[: self.usable])))
        values = values if self.class_scores is None else np.sort(values)[::-1]
        if k == "knee":
            return knee_cut(values)
        if len(values) and values[-1] < 0:
            raise ParameterError(Option("k"), " as a share of the summed score needs scores from 0 up. Give a count.")
        return min(share_cut(values, float(k), values.sum()), self.usable)


def rounded(scores: Array) -> Array:
    """To 36 significant bits, by Veltkamp's splitting, since the array API has no frexp."""
    spread = scores * _KEEP_36_BITS
    return spread - (spread - scores)


def _best_first(scores: Array) -> Array:
    return backend.argsort(-rounded(scores))


def rank(table: Table, criterion: Criterion, min_df: float, per_class: str | None) -> Ranking:
    xp = table.xp
    class_scores = table.class_scores(criterion) if per_class or table.is_multilabel else None
    scores = table.scores(criterion) if class_scores is None else xp.max(class_scores, axis=0)
    occurs, allowed = table.frequency > 0, table.frequency >= min_df * (1 - 1e-12)
    usable, too_rare, absent = (np.flatnonzero(mask) for mask in (occurs & allowed, occurs & ~allowed, ~occurs))

    def in_order(columns: Array) -> Array:
        return xp.take(columns, _best_first(xp.take(scores, columns))) if columns.shape[0] else columns

    first, later, last = beside((usable, too_rare, absent), scores)
    if class_scores is not None and per_class == "round_robin":
        first = beside(usable[_in_turns(to_host(_best_first(xp.take(class_scores, first, axis=1))))], scores)
    else:
        first = in_order(first)
    order = xp.concat([first, in_order(later), last])
    return Ranking(scores, class_scores, order, len(usable), int(np.count_nonzero(allowed)))


def _in_turns(preferences: np.ndarray) -> np.ndarray:
    """Each class in turn takes its best feature that is still free."""
    count = preferences.shape[1]
    queues = [iter(np.ascontiguousarray(row).data) for row in preferences]
    taken, order = bytearray(count), np.empty(count, np.int64)
    for turn in range(count):
        order[turn] = feature = next(f for f in queues[turn % len(queues)] if not taken[f])
        taken[feature] = True
    return order
