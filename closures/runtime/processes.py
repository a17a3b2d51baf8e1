"""Worker processes that never outlive their parent."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from joblib.externals.loky import ProcessPoolExecutor

_POLL_SECONDS = 0.1
_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA")


@contextmanager
def open_process_pool(worker_count: int) -> Iterator[ProcessPoolExecutor]:
    """Yield a `concurrent.futures` executor with `worker_count` single-threaded processes.

    The workers start at the first `submit`. They are killed when the block ends, with any work
    that is pending, and exit by themselves if this process is killed.
    """
    pool = ProcessPoolExecutor(
        worker_count,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env={f"{library}_NUM_THREADS": "1" for library in _THREAD_LIMITS},
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _initialize_worker(parent_pid: int) -> None:
    # Ctrl-C reaches the whole process group, and only the parent should report it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parent(parent_pid)


@cache
def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this process as soon as `parent_pid` is no longer its parent."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch_parent, name="parent-watcher", daemon=True).start()
