"""Model files: versioned, free of pickle, and readable with no GPU and no extra."""

from __future__ import annotations

import os
import zipfile
from typing import Any

from ... import __version__
from ..._backend import HOST
from ..._data import archive
from ..._errors import DataError
from ..._settings import Settings
from .._files import File
from .._output import creating
from . import fields, format_1

FORMAT = 2
_KIND = "dimred-gpu model"


def save(model: Any, path: str | os.PathLike[str], statistics: bool | None = None) -> None:
    """Write a fitted model to a file, which appears whole or not at all and never holds a training row.

    Parameters
    ----------
    model : an estimator of this library, or a `Pipeline` of them
    path : path or URL
    statistics : bool, default=None
        By default the file has every fitted attribute. True adds the count table or scatter matrix, so that the
        loaded model can be merged or continued. False is for serving: a selector then keeps the scores, and the
        words, of its kept features only.

    Examples
    --------
    >>> from dimred_gpu import PCA, load, save
    >>> save(PCA(1).fit([[2.0, 0.0], [-2.0, 0.0], [0.0, 1.0], [0.0, -1.0]]), "model.dimred")
    >>> load("model.dimred").transform([[3.0, 5.0]])
    array([[3.]])
    """
    content = {"kind": _KIND, "format": FORMAT, "written_by": __version__, "model": fields.of(model, statistics)}
    with creating(os.fspath(path)) as file:
        archive.write(file, content, fields.RECORDS)


def load(path: str | os.PathLike[str], device: str | None = None) -> Any:
    """Read a model that `save` or the command wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path or URL
    device : {None, "cpu", "cuda", "cuda:N", "auto"}, default=None
        The model's `device`. With a GPU, its arrays are CuPy's; otherwise NumPy's.

    Returns
    -------
    the estimator or `Pipeline`

    Raises
    ------
    DataError
        If the file is damaged, is no model, or comes from a newer release.
    """
    place = Settings.checked(device, None, False).place_for(HOST)
    with (file := File.at(path)).open() as stream:
        try:
            reader = archive.Reader(stream, fields.RECORDS)
            if reader.outline["kind"] != _KIND:
                raise KeyError("kind")
            if (format := reader.outline["format"]) <= FORMAT:
                stored = format_1.migrated(reader) if format == 1 else reader.field("model")
                return fields.restored(stored, device, place)
        except archive.DAMAGE as error:
            raise DataError(f"{file} is not a dimred model, or is damaged. Copy it again, or fit it anew.") from error
    raise DataError(f"{file} has format {format}, and this release reads up to {FORMAT}. Upgrade dimred-gpu.")


def is_model(path: str | os.PathLike[str]) -> bool:
    """Whether an existing file was written by `save`, in any format. It may still be damaged."""
    with File.at(path).open() as stream:
        return zipfile.is_zipfile(stream) and "outline.npy" in zipfile.ZipFile(stream).namelist()
