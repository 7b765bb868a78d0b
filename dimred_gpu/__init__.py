"""PCA and feature selection for bags of words, on NumPy or CuPy arrays."""

__version__ = "0.1.0"
