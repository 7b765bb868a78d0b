"""A folder in which a job keeps its progress, so that the same job can go on after a kill."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import joblib

from .. import __version__
from .._atomic import replacing
from .._errors import DataError, ParameterError
from .._summaries import SUMMARIES
from .._text.frequencies import Frequencies
from . import archive
from .batches import Batch, Workspace
from .gaps import Tally
from .progress import NOTHING, Progress
from .words import WordSummary

_WORK_PER_WRITE = 50  # so writing takes about 2% of the time
_LEAST_SECONDS = 0.25


_RECORDS = SUMMARIES | {kind.__name__: kind for kind in (Batch, Progress, Tally, Frequencies, WordSummary)}


def write_checked(path: Path, value: object, durable: bool) -> None:
    with replacing(path, durable) as draft, draft.open("wb") as file:
        archive.write(file, {"value": value}, _RECORDS)


def read_checked(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return archive.Reader(file, _RECORDS).field("value")
    except archive.DAMAGE as error:
        raise DataError(f"{path} is damaged. Delete the folder {path.parent} to start the job afresh.") from error


class Checkpoint:
    """Entered around a whole job, output included. Only a job that finishes clears it.

    `job` describes everything that the result depends on: the options and the files' fingerprint.
    """

    def __init__(self, directory: str | os.PathLike[str], job: object) -> None:
        self.folder = Path(directory).absolute() / "dimred-checkpoint"
        self._discarded = self.folder.with_suffix(".discarded")
        self._lock = self.folder.with_suffix(".lock")
        self._identity = joblib.hash((__version__, job))

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self._lock, blocking=False))
            except Timeout:
                raise ParameterError(
                    f"Another job is running with the checkpoint in {self.folder.parent}. Wait for it to end, or use "
                    "another directory."
                ) from None
            self._take_over()
            self._unlocking = stack.pop_all()
        return self

    def _take_over(self) -> None:
        shutil.rmtree(self._discarded, ignore_errors=True)
        self.folder.mkdir(exist_ok=True)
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

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._unlocking:
            if error is None:
                # Renamed first, so that a kill cannot leave half a checkpoint behind.
                shutil.rmtree(self.folder.rename(self._discarded))
                with suppress(OSError):  # Windows removes it with the lock
                    self._lock.unlink()


class PassRecord:
    """The progress of one pass, known by the work that it does so that no other pass can pick it up."""

    def __init__(self, checkpoint: Workspace, work: object) -> None:
        self._path = checkpoint.folder / f"pass-{joblib.hash(work)}"
        self._due = time.monotonic() + _LEAST_SECONDS

    def read(self) -> Progress:
        return read_checked(self._path) if self._path.exists() else NOTHING

    def write(self, progress: Progress) -> None:
        started = time.monotonic()
        write_checked(self._path, progress, durable=True)
        finished = time.monotonic()
        self._due = finished + max(_LEAST_SECONDS, _WORK_PER_WRITE * (finished - started))

    def offer(self, progress: Progress) -> None:
        if time.monotonic() >= self._due:
            self.write(progress)
