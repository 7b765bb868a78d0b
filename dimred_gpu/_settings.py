"""The options that every estimator shares: where to compute, in how much memory, and how loudly."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ._backend import HOST, Place, free_memory
from ._backend.places import cuda
from ._errors import Message, Option, ParameterError
from ._memory import format_size, parse_size

_ALWAYS_FREE = 2**20  # not worth asking the system about
_VALUES_WORTH_A_GPU = 50_000_000


class Settings(NamedTuple):
    device: str | None = None
    max_memory: int | None = None
    verbose: bool = False
    reserved: int = 0
    """What the job has already taken of `max_memory`, on the host."""

    @classmethod
    def checked(cls, device: str | None, max_memory: int | str | None, verbose: bool) -> Settings:
        if device is not None and not (isinstance(device, str) and re.fullmatch(r"cpu|auto|cuda(:\d+)?", device)):
            raise ParameterError(f"device must be None, 'cpu', 'cuda', 'cuda:N' or 'auto', not {device!r}.")
        return cls(device, parse_size(max_memory), bool(verbose))

    def place_for(self, origin: Place, costly_values: int = 0) -> Place:
        """Where to compute on data from `origin`, with this many values that each need much arithmetic."""
        origin = origin.for_computing
        if self.device is None or (origin.on_gpu and self.device in ("auto", "cuda")):
            return origin
        if self.device == "cpu":
            return HOST
        if self.device != "auto":
            return _gpu(self.device)
        try:
            return _gpu("cuda") if costly_values >= _VALUES_WORTH_A_GPU else origin
        except ParameterError:
            return origin

    def memory(self, place: Place) -> int:
        free = free_memory(place)
        return free if self.max_memory is None else min(free, max(1, self.max_memory - self._reserved_on(place)))

    @property
    def quiet(self) -> Settings:
        return self._replace(verbose=False)

    def _reserved_on(self, place: Place) -> int:
        return 0 if place.on_gpu or self.max_memory is None else self.reserved

    def has_memory(self, needed: float, place: Place) -> bool:
        return needed <= min(_ALWAYS_FREE, self.max_memory or _ALWAYS_FREE) or needed <= self.memory(place)

    def require_memory(self, needed: float, place: Place, purpose: Message, remedy: Message) -> None:
        """Refuse work that cannot fit, before it allocates."""
        if self.has_memory(needed, place):
            return
        needed, have = needed + (taken := self._reserved_on(place)), self.memory(place) + taken
        limit = (Option("max_memory"), " allows") if have == self.max_memory else f"the {place.name} device has free"
        raise ParameterError(
            purpose, f" needs about {format_size(needed)}, more than the {format_size(have)} that ", limit, ". ", remedy
        )

    @contextmanager
    def progress(self, total: float, unit: str) -> Iterator[Callable[[float], object]]:
        """Gives a function that advances a bar on standard error, if one was asked for."""
        if not self.verbose:
            yield lambda _: None
            return
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=unit, unit_scale=True, leave=False) as bar:
            yield bar.update


def _gpu(device: str) -> Place:
    asked, on_cpu = Option("device", device), Option("device", "cpu")
    try:
        count = cuda().device_count()
    except ImportError as error:
        raise ParameterError(
            asked, " needs CuPy, which could not be imported. Install the extra 'cuda12' or 'cuda13', whichever "
            "matches your driver, or set ", on_cpu, ".",
        ) from error  # fmt: skip
    if count == 0:
        raise ParameterError(
            asked, " was asked for, but CuPy finds no GPU. Check the driver (nvidia-smi) and CUDA_VISIBLE_DEVICES, "
            "or set ", on_cpu, ".",
        )  # fmt: skip
    number = cuda().current_device() if device == "cuda" else int(device.removeprefix("cuda:"))
    if number >= count:
        raise ParameterError(asked, f" does not exist: the GPUs here are cuda:0 to cuda:{count - 1}.")
    return Place("cupy", number)
