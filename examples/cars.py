"""Predict the price of a car from principal components, with and without a leak from the test rows.

See docs/cars.md. Needs the extra `plot` only for --figure.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_openml
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

from dimred_gpu import PCA, PCRegression

FEATURES = [
    "wheel-base", "length", "width", "height", "curb-weight", "bore", "stroke", "compression-ratio", "horsepower",
    "peak-rpm", "city-mpg", "highway-mpg",
]  # fmt: skip
COLUMNS = [*FEATURES, "price"]
TRAIN, TEST = slice(150), slice(150, None)
# The published protocol chooses k on these, and its last 30 rows are all test rows.
LEAKY_TRAIN, LEAKY_TEST = slice(147), slice(-30, None)


def load(path: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """The features and prices of the cars that have them all."""
    if path is None:
        autos = fetch_openml("autos", version=1, as_frame=False, parser="liac-arff")  # this parser needs no pandas
        table = autos.data[:, [autos.feature_names.index(name) for name in COLUMNS]]
    else:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = csv.DictReader(file, restval="")
            if absent := [name for name in COLUMNS if name not in (rows.fieldnames or ())]:
                raise ValueError(f"the header of {path} lacks {', '.join(absent)}")
            table = np.array([[np.nan if row[c] in ("?", "") else float(row[c]) for c in COLUMNS] for row in rows])
    table = table.reshape(-1, len(COLUMNS))
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) <= TRAIN.stop:
        raise ValueError(f"only {len(table)} cars are complete, and the first {TRAIN.stop} are for training")
    return table[:, :-1], table[:, -1]


def regression_error(X: np.ndarray, y: np.ndarray, train: slice = TRAIN, test: slice = TEST) -> float:
    return mean_squared_error(y[test], LinearRegression().fit(X[train], y[train]).predict(X[test]))


def published_protocol(X: np.ndarray, y: np.ndarray) -> tuple[int, float]:
    """The test rows shape the components and choose their number."""
    coordinates = PCA().fit_transform(X)
    k = min(range(1, X.shape[1] + 1), key=lambda k: regression_error(coordinates[:, :k], y, LEAKY_TRAIN, LEAKY_TEST))
    return k, regression_error(coordinates[:, :k], y)


def leak_free_models(X: np.ndarray, y: np.ndarray) -> dict[str, PCRegression]:
    models = {
        "no leak, best": PCRegression(),
        "no leak, one standard error": PCRegression(rule="one_se"),
        "standardised, best": PCRegression(standardize=True),
        "standardised, one standard error": PCRegression(standardize=True, rule="one_se"),
    }
    return {name: model.fit(X[TRAIN], y[TRAIN]) for name, model in models.items()}


def draw(X: np.ndarray, y: np.ndarray, model: PCRegression, path: Path) -> None:
    from matplotlib import pyplot

    from dimred_gpu import plot

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    plot.cv_curve(model, ax=left).set_title(f"What the {TRAIN.stop} training cars say")
    ks = range(1, X.shape[1] + 1)
    errors = [mean_squared_error(y[TEST], PCRegression(k).fit(X[TRAIN], y[TRAIN]).predict(X[TEST])) for k in ks]
    right.plot(ks, errors, marker="o", markersize=4, label="PCA of the training cars")
    right.axhline(regression_error(X, y), color="0.4", linestyle=":", label="no PCA")
    right.plot(*published_protocol(X, y), "*", color="tab:red", markersize=11, label="published protocol")
    right.set(xlabel="components", ylabel="mean squared error", title=f"What the {len(y[TEST])} test cars say")
    right.legend()
    figure.savefig(path, dpi=90)
    pyplot.close(figure)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="a CSV file with a header; without it, OpenML is asked")
    parser.add_argument("--figure", type=Path, help="write a picture here")
    options = parser.parse_args(arguments)
    try:
        X, y = load(options.path)
    except (OSError, ValueError) as error:
        parser.exit(1, f"Cannot load the cars: {error}\n")

    variances = ", ".join(f"{variance:.4f}" for variance in PCA(3).fit(X).explained_variance_)
    print(f"{len(X)} complete cars; first variances {variances}\n")
    baseline, models = regression_error(X, y), leak_free_models(X, y)
    results = {"no PCA": (X.shape[1], baseline), "published": published_protocol(X, y)}
    for name, model in models.items():
        results[name] = model.n_components_, mean_squared_error(y[TEST], model.predict(X[TEST]))
    print(f"{'protocol':34}{'k':>3}{'test error':>16}{'against no PCA':>16}")
    for name, (k, error) in results.items():
        print(f"{name:34}{k:3}{error:16.4f}{error / baseline - 1:+16.2%}")
    if options.figure:
        draw(X, y, models["no leak, best"], options.figure)


if __name__ == "__main__":
    main()
