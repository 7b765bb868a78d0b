"""scikit-learn's interface over the summaries and solvers."""
