"""What a block of rows is reduced to. Summaries are immutable, and merging changes neither input."""

from .centre import Centre
from .counts import ClassCounts
from .moments import Factor, Folds, Moments
from .named import Named

RECORDS = (Centre, ClassCounts, Factor, Folds, Moments, Named)
"""Their class and field names are part of the model file format."""
