"""Formats that hold one matrix of numbers. A reader returns a `model.MatrixFile`, and `planning` does the rest."""
