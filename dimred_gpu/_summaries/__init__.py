"""What a block of rows is reduced to. Summaries are immutable, and merging changes neither input."""

from .centre import Centre
from .moments import Factor, Moments
from .outcomes import Classes, Target
from .presence import PresenceCounts, Splits
from .sums import ValueSums

SUMMARIES: dict[str, type] = {
    "centre": Centre,
    "moments": Moments,
    "factor": Factor,
    "classes": Classes,
    "target": Target,
    "presence_counts": PresenceCounts,
    "splits": Splits,
    "value_sums": ValueSums,
}
"""By the names that files store them under. Those, and their fields' names, are part of the model format."""
