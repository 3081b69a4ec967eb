"""Where a grid's cells run: in this process, or on Dask workers."""

import ctypes
import logging
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from carakit.errors import CarakitError, SettingsError
from carakit.progress import say


class Executor(Protocol):
    def run(self, jobs: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
        """Yield each job's number and its result, or the exception that ended it, as they finish."""


class InProcess:
    def run(self, jobs: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
        for number, job in enumerate(jobs):
            try:
                result = job()
            except Exception as error:
                result = error
            yield number, result


@dataclass(frozen=True)
class Dask:
    """The scheduler at `address` or, with none, a worker for each of this machine's GPUs.

    Dask gives a dead worker's jobs to the others, and they resume from its checkpoints.
    """

    address: str | None = None

    def run(self, jobs: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
        try:
            import distributed
        except ImportError:
            raise SettingsError("this executor needs Dask: pip install -e '.[cluster]' in the checkout") from None
        with ExitStack() as stack:
            where = self.address or stack.enter_context(gpu_cluster(_visible_gpus()))
            try:
                client = stack.enter_context(distributed.Client(where, set_as_default=False))
            except OSError as error:
                raise CarakitError(f"no Dask scheduler answers at {where} ({error}); start one") from error
            if not client.nthreads():
                say(f"The scheduler at {where} has no workers yet. Waiting for some.")
            futures = {client.submit(_on_worker, job, pure=False, priority=-n): n for n, job in enumerate(jobs)}
            for future in distributed.as_completed(futures, loop=client.loop):
                try:
                    result = future.result()
                except Exception as error:
                    result = error
                yield futures[future], result


def executor_for(name: str) -> Executor:
    """From "local", "gpus" or a scheduler's address."""
    return InProcess() if name == "local" else Dask(None if name == "gpus" else name)


@contextmanager
def gpu_cluster(gpus: Sequence[str]) -> Iterator[Any]:
    """A Dask cluster on the loopback address, with one single-threaded worker process for each GPU."""
    from distributed import Nanny, Scheduler, SpecCluster

    # With the dashboard off, Dask still serves a health page, by default on every interface.
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker = local | {"nthreads": 1, "memory_limit": 0}
    workers = {f"gpu-{gpu}": {"cls": Nanny, "options": worker | {"env": {"CUDA_VISIBLE_DEVICES": gpu}}} for gpu in gpus}
    scheduler = {"cls": Scheduler, "options": local | {"port": 0}}
    with SpecCluster(workers=workers, scheduler=scheduler, silence_logs=logging.WARNING) as cluster:
        yield cluster


def keep_freed_memory() -> None:
    """Stop this process's malloc from giving freed tensors back, which each training step would fault in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 1 << 30), (top_pad, 256 << 20), (mmap_threshold, 32 << 20)):
            ctypes.CDLL(None).mallopt(option, size)


def _on_worker(job: Callable[[], Any]) -> Any:
    keep_freed_memory()  # Dask's own setting gives it back at once
    return job()


def _visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count()
    if not count:
        raise SettingsError("the executor 'gpus' found no CUDA GPU; use 'local' or a scheduler's address")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [gpu.strip() for gpu in visible.split(",")][:count] if visible else [str(n) for n in range(count)]
