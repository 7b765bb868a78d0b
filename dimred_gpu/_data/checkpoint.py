"""A folder in which a job keeps its progress, so that the same job can go on after a kill."""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import joblib

from .. import __version__
from .._atomic import replacing
from .._errors import DataError, ParameterError
from .._summaries import RECORDS
from . import archive
from .dataset import Batch
from .passes import NOTHING, Progress
from .tally import Tally

_WORK_PER_WRITE = 50  # so writing takes about 2% of the time
_LEAST_SECONDS = 0.25


def read_checked(path: Path) -> Any:
    try:
        return archive.read(path, (*RECORDS, Batch, Progress, Tally))
    except archive.DAMAGE as error:
        raise DataError(f"{path} is damaged. Delete the folder {path.parent} to start the job afresh.") from error


class Checkpoint:
    """Entered around a whole job, output included. Only a job that finishes clears it.

    `job` describes everything that the result depends on: the options and the files' fingerprint.
    """

    def __init__(self, directory: str | os.PathLike[str], job: Any) -> None:
        self.folder = Path(directory).absolute() / "dimred-checkpoint"
        self._discarded = self.folder.with_suffix(".discarded")
        self._identity = joblib.hash((__version__, job))

    def __enter__(self) -> Self:
        shutil.rmtree(self._discarded, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        for draft in self.folder.glob(".*.tmp"):
            draft.unlink()
        label = self.folder / "job"
        if not any(path != label for path in self.folder.iterdir()):
            with replacing(label) as draft:
                draft.write_text(self._identity)
        elif not label.exists() or label.read_bytes() != self._identity.encode():
            raise ParameterError(
                f"The checkpoint in {self.folder.parent} is from another job: the options, the files or the version "
                f"of dimred have changed. Use another directory, or delete {self.folder} to start afresh."
            )
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            # Renamed first, so that a kill cannot leave half a checkpoint behind.
            shutil.rmtree(self.folder.rename(self._discarded))

    def record_of(self, work: Any) -> Record:
        """The progress of one pass, known by what it computes so that no other pass can pick it up."""
        return Record(self.folder / f"pass-{joblib.hash(work)}")


class Record:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._due = time.monotonic() + _LEAST_SECONDS

    def read(self) -> Progress:
        return read_checked(self._path) if self._path.exists() else NOTHING

    def write(self, progress: Progress) -> None:
        started = time.monotonic()
        archive.write(self._path, progress)
        finished = time.monotonic()
        self._due = finished + max(_LEAST_SECONDS, _WORK_PER_WRITE * (finished - started))

    def offer(self, progress: Progress) -> None:
        if time.monotonic() >= self._due:
            self.write(progress)
