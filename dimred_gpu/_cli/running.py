"""What `select`, `pca` and `apply` share: reading files, and running on a cluster or from a checkpoint."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from .._atomic import naming_full_disk
from .._backend import HOST
from .._data.checkpoint import Checkpoint
from .._data.dataset import Dataset
from .._settings import Settings
from ..io import read
from ..io._files import find_files
from ..io._formats import BY_NAME, Format, format_of
from . import clusters, outputs
from .arguments import FOLDS, READING
from .flags import given
from .terminal import shows_progress

# The fingerprint stands for the names of inputs, and for what --memory does to batches.
_NO_EFFECT_ON_RESULT = {
    "files", "model", "stop_words", "output", "scores", "plot", "top", "json", "quiet", "checkpoint", "workers",
    "scheduler", "memory", "statistics", "reduced", "loadings", "inputs_after",
}  # fmt: skip


def memory_each(args: Namespace) -> int | None:
    return args.memory and args.memory // (args.workers or 1)


def settings(args: Namespace) -> dict[str, Any]:
    """The options that every estimator takes."""
    if not args.scheduler:
        Settings(args.device).place_for(HOST)  # a missing GPU is reported before any reading
    return {"device": args.device, "max_memory": memory_each(args), "verbose": shows_progress(args.quiet)}


def input_format(args: Namespace) -> Format:
    return BY_NAME[args.format] if args.format else format_of(find_files(args.files)[0])


def holds_documents(format: Format) -> bool:
    """Whether the files are text themselves, and so need no --text."""
    return format.name in ("folders", "lines")


def opened(args: Namespace, **options: Any) -> Dataset:
    return read(args.files, max_memory=memory_each(args), **{**given(args, [*READING, *FOLDS]), **options})


@contextmanager
def job(args: Namespace, dataset: Dataset, model_digest: str = "") -> Iterator[Dataset]:
    """The dataset on its cluster, with a checkpoint that is cleared only if the whole block succeeds."""
    with ExitStack() as stack:
        scratch = "A temporary file (see TMPDIR)" if args.checkpoint is None else f"The checkpoint {args.checkpoint}"
        stack.enter_context(naming_full_disk(scratch))
        if args.checkpoint is not None:
            options = sorted((name, value) for name, value in vars(args).items() if name not in _NO_EFFECT_ON_RESULT)
            checkpoint = Checkpoint(args.checkpoint, ascii((options, dataset.fingerprint, model_digest)))
            outputs.check_checkpoint(args, checkpoint.folder)
            dataset = replace(dataset, checkpoint=stack.enter_context(checkpoint))
        if args.workers:
            dataset = dataset.on(stack.enter_context(clusters.started(args.workers, args.device, memory_each(args))))
        elif args.scheduler is not None:
            dataset = dataset.on(stack.enter_context(clusters.joined(args.scheduler)))
        yield dataset
