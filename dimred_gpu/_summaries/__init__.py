"""What a block of rows is reduced to. Summaries are immutable, and merging changes neither input."""

from .centre import Centre
from .counts import ClassCounts
from .moments import Factor, Moments

SUMMARIES: dict[str, type] = {"centre": Centre, "moments": Moments, "factor": Factor, "class_counts": ClassCounts}
"""By the names that files store them under. Those, and their fields' names, are part of the model format."""
