"""Columns that come from a file's path."""

from __future__ import annotations

import os
from collections.abc import Sequence

import pyarrow as pa

from .._files import File

FILE = "file"


def partitions_of(file: File) -> dict[str, str | None]:
    """The values in folder names such as "site=north", which Spark, pandas and DuckDB take out of the files."""
    folders = [folder for folder in file.name.replace(os.sep, "/").split("/")[:-1] if "=" in folder[1:]]
    if not folders:
        return {}
    import pyarrow.dataset as ds  # slow to import

    keys = dict.fromkeys((folder.partition("=")[0] for folder in folders), pa.string())
    path = "/".join([*{folder.partition("=")[0]: folder for folder in folders}.values(), ""])
    return dict.fromkeys(keys) | ds.get_partition_keys(ds.HivePartitioning(pa.schema(keys)).parse(path))


def short_names(files: Sequence[File]) -> list[str]:
    """Less the folders that all of them are in."""
    shared = os.path.commonprefix([file.name for file in files])  # noqa: RUF071 (commonpath would spoil URLs)
    start = len(shared) - len(os.path.basename(shared))
    return [os.fsencode(file.name[start:]).decode(errors="backslashreplace") for file in files]
