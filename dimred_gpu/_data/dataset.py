"""What users can do with files that `io.read` has opened, and with the lazy results made from them."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import scipy.sparse

from .._backend import Matrix
from .._errors import Option, ParameterError
from .._settings import Settings
from .._text.bag_of_words import BagOfWords
from .batches import Batch, Parts
from .holding import batches_of
from .parts import PartSource

if TYPE_CHECKING:
    from distributed import Client
    from numpy.typing import DTypeLike


class Dataset(Parts):
    """Blocks of rows with named columns, made by `dimred_gpu.io.read` or by transforming another `Dataset`.

    Iterating gives the `(X, y)` blocks that `fit` would use, and can be done again and again. `numpy.asarray`
    gives all the numbers as one dense matrix, with a row for each row of the files and NaN where one has gaps.

    Examples
    --------
    >>> import pathlib, numpy
    >>> from dimred_gpu.io import read
    >>> _ = pathlib.Path("sizes.csv").write_text("height,weight\\n170,65\\n180,80\\n")
    >>> sizes = read("sizes.csv")
    >>> [X.shape for X, y in sizes]
    [(2, 2)]
    >>> numpy.asarray(sizes)
    array([[170.,  65.],
           [180.,  80.]])
    """

    def __repr__(self) -> str:
        width = "words" if self.columns is None else f"{len(self.columns):,} columns"
        return f"<Dataset of {width} from {len(self.files):,} file(s)>"

    def __iter__(self) -> Iterator[tuple[Matrix, np.ndarray | None]]:
        return ((batch.X, batch.y) for batch in PartSource(self, Settings()).usable_batches())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A Dataset's numbers have to be read, so they cannot be had without a copy.")
        source = PartSource(self, Settings())
        blocks = [source.gaps().filled(batch.X) for batch in batches_of(source.with_columns(), verbose=False)]
        X = scipy.sparse.vstack(blocks).toarray() if self.sparse else np.concatenate(blocks)
        return np.asarray(X, dtype)

    def _with_columns(self) -> Dataset:
        """For text, with the vocabulary of the whole in every batch. Finding it takes a pass."""
        return cast(Dataset, PartSource(self, Settings()).with_columns())

    def get_feature_names_out(self) -> np.ndarray:
        """The column names. For text, finding them takes a pass over the files.

        Returns
        -------
        array of str
        """
        source = PartSource(self, Settings())
        source.with_columns()
        return source.schema.names_or_default

    def fit_vectorizer(self) -> BagOfWords:
        """For text: its vectorizer, fitted by one pass over the files, on their cluster if they have one.

        Models of texts that were read with one fitted vectorizer can be merged, even with tf-idf.

        Returns
        -------
        BagOfWords
        """
        if (vectorizer := self._with_columns().vectorizer) is None:
            raise ParameterError("These are not texts. Name their column with ", Option("text"), ".")
        return copy.copy(vectorizer)

    def on(self, client: Client) -> Dataset:
        """The same data, to be read and summarised by the workers of a Dask cluster.

        Parameters
        ----------
        client : distributed.Client
            Its workers must see the files at the same paths.

        Returns
        -------
        Dataset
        """
        return replace(self, client=client)

    def batches(self, verbose: bool = False) -> Iterator[Batch]:
        """Every row in order, incomplete ones included.

        Parameters
        ----------
        verbose : bool, default=False
            Show a progress bar.

        Yields
        ------
        named tuple
            `X`; the labels `y`, which mean nothing where the mask `unlabelled` is set; and `kept`, a pyarrow table
            of the columns that `keep` named. Those that do not apply are None.
        """
        return batches_of(self._with_columns(), verbose)
