"""Seeded files for the tests of datasets, clusters and model files."""

import numpy as np
import pandas as pd
from oracles import correlated, documents


def write_texts(folder, files=3, rows=120, seed=0):
    """Returns the paths, and all the texts and labels in order."""
    X, y = documents(files * rows, 300, seed=seed, length=12, dtype=int)
    texts = [
        " ".join(f"w{word}" for word in np.repeat(row.indices, row.data)) for row in (X[[i]] for i in range(len(y)))
    ]
    frame = pd.DataFrame({"topic": np.array(["art", "law", "sea", "war"])[y], "body": texts})
    return _write(folder, "texts", frame, files), texts, frame["topic"].to_numpy(str)


def write_table(folder, files=3, rows=41, width=5):
    X = correlated(files * rows, width, mean=10)
    y = X @ np.arange(width) + correlated(len(X), 1, seed=1)[:, 0]
    frame = pd.DataFrame(X, columns=[f"c{column}" for column in range(width)]).assign(target=y)
    return _write(folder, "table", frame, files), X, y


def _write(folder, stem, frame, files):
    paths = [folder / f"{stem}{number}.csv" for number in range(files)]
    for path, rows in zip(paths, np.array_split(np.arange(len(frame)), files), strict=True):
        frame.iloc[rows].to_csv(path, index=False)
    return paths
