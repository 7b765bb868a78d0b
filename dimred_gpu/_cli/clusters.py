"""Starting a Dask cluster on this machine, or joining one."""

from __future__ import annotations

import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .._errors import ParameterError
from .terminal import notify

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 120

_POOLS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
_WORKER_ENVIRONMENT = {**{f"{pool}_THREADS": "1" for pool in _POOLS}, "PYTHONWARNINGS": "ignore"}
_LONGEST_SOCKET_FOLDER = 70  # bytes; a Unix socket's whole path may have 107
# Not pyarrow or CuPy, whose threads and contexts do not survive a fork.
_PRELOADED = ["distributed", "sklearn.feature_selection", "numba"]
_LOCAL_CONFIG: dict[str, Any] = {
    "distributed.nanny.pre-spawn-environ": _WORKER_ENVIRONMENT,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Held batches spill to disk. The rest would count the interpreter itself against a small --memory.
    "distributed.worker.memory.target": 0.4,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
}


def _start_method() -> str:
    """A fork server starts workers sooner, but listens on a socket in the temporary folder."""
    has_room = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
    return "forkserver" if sys.platform == "linux" and has_room else "spawn"


def _require_dask() -> None:
    if find_spec("distributed") is None:
        raise ParameterError("--workers and --scheduler need Dask. Run: pip install 'dimred-gpu[dask]'")


@contextmanager
def _environment(**changes: str) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def preload_workers() -> None:
    """Import the slow libraries once for all workers, while this process imports its own."""
    _require_dask()
    if _start_method() != "forkserver":
        return
    from multiprocessing import forkserver, resource_tracker

    forkserver.set_forkserver_preload(_PRELOADED)
    with _environment(**_WORKER_ENVIRONMENT):
        resource_tracker.ensure_running()
        # Workers inherit the mask, so Ctrl-C reaches only the command, which then stops them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def worker_environments(count: int, device: str) -> list[dict[str, str]]:
    """With --device cuda, each worker sees one of the GPUs that the command may use."""
    if not device.startswith("cuda"):
        return [_WORKER_ENVIRONMENT] * count
    if device != "cuda":
        raise ParameterError("Each of --workers takes its own GPU. Use --device cuda with CUDA_VISIBLE_DEVICES.")
    from .._backend.places import cuda

    if (found := cuda().device_count()) < count:
        raise ParameterError(f"--workers {count} with --device cuda needs as many GPUs, and {found} can be used.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else list(map(str, range(found)))
    return [{**_WORKER_ENVIRONMENT, "CUDA_VISIBLE_DEVICES": gpu.strip()} for gpu in gpus[:count]]


@contextmanager
def _quietly() -> Iterator[None]:
    """Dask logs tracebacks, and raises errors of its own. What matters in them is said once, in a line."""
    _require_dask()
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    except KilledWorker as error:
        raise OSError("Workers keep dying on one task, most likely for lack of memory. Lower --memory.") from error
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise OSError("The cluster was lost. Run the command again; with --checkpoint it resumes.") from error
    finally:
        logging.disable(before)


@contextmanager
def started(count: int, device: str, memory_each: int | None) -> Iterator[Client]:
    environments = worker_environments(count, device)
    with ExitStack() as stack:
        stack.enter_context(_quietly())
        import dask
        from distributed import Client, LocalCluster, Nanny
        from distributed.system import MEMORY_LIMIT

        class ImpatientNanny(Nanny):
            async def close(self, timeout: float = 1, reason: str = "nanny-close") -> Any:  # type: ignore[override]
                """A task that still runs is no longer wanted, so Ctrl-C need not wait for it."""
                return await super().close(timeout, reason)

        stack.enter_context(_environment())  # Dask sets the workers' variables in this process
        stack.enter_context(
            dask.config.set({**_LOCAL_CONFIG, "distributed.worker.multiprocessing-method": _start_method()})
        )
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its bare HTTP server would take port 8787
            silence_logs=logging.CRITICAL + 1,
            memory_limit=memory_each or MEMORY_LIMIT // count,
            death_timeout=FIRST_WORKER_SECONDS,
        )
        stack.enter_context(cluster)
        for name, environment in enumerate(environments):
            options = {**cluster.new_spec["options"], "env": environment}
            cluster.worker_spec[name] = {"cls": ImpatientNanny, "options": options}
        cluster.scale(count)
        client = stack.enter_context(Client(cluster))
        _wait_for_workers(client, count)
        yield client


@contextmanager
def joined(address: str) -> Iterator[Client]:
    with _quietly():
        import asyncio

        from distributed import Client

        try:
            asyncio.run(asyncio.wait_for(_greet(address), CONNECT_SECONDS))
            client = Client(address, timeout=CONNECT_SECONDS)
        except (TypeError, ValueError, ImportError) as error:
            raise ParameterError(f"--scheduler {address} needs more of Dask's configuration: {error}") from error
        except OSError as error:
            raise OSError(f"No Dask scheduler answers at {address}. Check the address, and that it runs.") from error
        with client:
            if not client.nthreads():
                notify(f"The cluster at {address} has no workers yet. Waiting for one.")
                _wait_for_workers(client, 1)
            yield client


async def _greet(address: str) -> None:
    """A client's own timeout leaves out the handshake, so it would wait for ever on a frozen scheduler."""
    from distributed import Security
    from distributed.comm import connect

    comm = await connect(address, **Security().get_connection_args("client"))
    await comm.close()


def _wait_for_workers(client: Client, count: int) -> None:
    try:
        client.wait_for_workers(count, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise OSError(f"The cluster's workers did not start within {FIRST_WORKER_SECONDS} seconds.") from error
