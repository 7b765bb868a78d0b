"""How many of a vector's ten nearest neighbours by cosine survive PCA, for each choice of centring and whitening.

python examples/recall.py shards/ 32 64 128
"""

import argparse
from itertools import product

import numpy as np
from sklearn.neighbors import NearestNeighbors

from dimred_gpu import PCA
from dimred_gpu.io import read


def nearest(stored, queries):
    return NearestNeighbors(n_neighbors=10, metric="cosine").fit(stored).kneighbors(queries, return_distance=False)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="files of vectors that fit in memory")
    parser.add_argument("widths", type=int, nargs="+")
    args = parser.parse_args(arguments)

    X = np.random.default_rng(0).permutation(np.asarray(read(args.path)))
    queries, stored = np.split(X, [min(1000, len(X) // 5)])  # the model never sees the queries
    truth = nearest(stored, queries)
    print("| centred | whitened |", *(f"{width} |" for width in args.widths))
    for center, whiten in product((False, True), repeat=2):
        cells = []
        for width in args.widths:
            model = PCA(width, center=center, whiten=whiten, normalize=True).fit(stored)
            found = nearest(model.transform(stored), model.transform(queries))
            cells.append(f"{(found[:, :, None] == truth[:, None]).any(axis=2).mean():.3f} |")
        print(f"| {'yes' if center else 'no'} | {'yes' if whiten else 'no'} |", *cells)


if __name__ == "__main__":
    main()
