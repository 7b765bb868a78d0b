"""Rows with named columns. A reader gives a `model.TableFile`, and `planning` turns those into parts."""
