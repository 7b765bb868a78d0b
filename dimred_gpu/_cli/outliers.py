"""`--outliers`: each row's T² and Q beside its reduced values, and whether either is past its limit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .._data.batches import Batch
from .._data.dataset import Dataset
from .._errors import ParameterError
from .._estimators.pca import PCA
from .reports import Report

_STATISTICS = ("hotelling_t2", "q_residual")


@dataclass(frozen=True, eq=False, repr=False)
class WithOutliers(Dataset):
    """The parts give the two statistics as their last columns. They become kept columns, so vectors stay vectors."""

    confidence: float = 0
    limits: tuple[float, float] = (0, 0)
    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, pca: PCA, rows: Dataset, confidence: float) -> WithOutliers:
        fields = vars(pca._outlier_statistics(rows)) | {"columns": pca.get_feature_names_out()}
        fields["roles"] = {**fields["roles"], "vector": rows.roles.get("vector")}
        limits = pca.hotelling_t2_limit(confidence), pca.q_residuals_limit(confidence)
        return cls(**fields, confidence=confidence, limits=limits)

    def batches(self, verbose: bool = False) -> Iterator[Batch]:
        import pyarrow as pa  # so that `show` does not wait for it

        for batch in super().batches(verbose):
            statistics = batch.X[:, -2:]
            is_past, is_incomplete = statistics > self.limits, np.isnan(statistics[:, 0])
            values = dict(zip(_STATISTICS, statistics.T, strict=True)) | {"outlier": is_past.any(axis=1)}
            self.counts.update(dict(zip(_STATISTICS, is_past.sum(axis=0).tolist(), strict=True)))
            self.counts.update(outlier=int(values["outlier"].sum()))
            kept = {} if batch.kept is None else dict(zip(batch.kept.column_names, batch.kept.columns, strict=True))
            if clash := kept.keys() & values.keys():
                raise ParameterError(f"--outliers writes a column {min(clash)!r}, so --keep cannot carry another.")
            kept |= {name: pa.array(column, mask=is_incomplete) for name, column in values.items()}
            yield batch._replace(X=np.ascontiguousarray(batch.X[:, :-2]), kept=pa.table(kept))

    def report(self) -> Report:
        (t2, q), (past_t2, past_q) = self.limits, (self.counts[name] for name in _STATISTICS)
        facts = {"n_outliers": self.counts["outlier"], "hotelling_t2_limit": t2, "q_residual_limit": q}
        line = (
            f"Outliers at {100 * self.confidence:g}% confidence: {self.counts['outlier']:,}. "
            f"T² is over {t2:.4g} in {past_t2:,}, and Q is over {q:.4g} in {past_q:,}."
        )
        return Report(facts | {"confidence": self.confidence}, [line])
