"""One writer for each file or directory, among processes and machines."""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from closures.errors import InputError

# 524 is the Linux kernel's ENOTSUPP, which Cray DVS and some NFS mounts return.
_FLOCK_UNSUPPORTED = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS, 524)
LEASE_SECONDS = 30.0


class LockedError(InputError):
    """Another process holds the lock."""


@contextmanager
def lock_output(path: Path, wait: bool = False) -> Iterator[None]:
    """Hold the exclusive lock of the file or existing directory `path`.

    If another process holds it, wait for it or raise `LockedError`. A killed holder releases it.
    Without `flock`, the lock is a lease that its holder renews; the lease of a process that died
    on another machine expires after `LEASE_SECONDS`.
    """
    lock_file = path / ".lock" if path.is_dir() else path.with_name(f".{path.name}.lock")
    lock_file.parent.mkdir(parents=True, exist_ok=True)

    def acquire(lock: BaseFileLock, timeout: float) -> Callable[[], None]:
        try:
            lock.acquire(timeout=timeout)
        except Timeout:
            if not wait:
                raise LockedError(
                    f"Another process is writing {path}. Wait for it, or choose another path."
                ) from None
            print(f"Waiting for another process to write {path}", file=sys.stderr)
            lock.acquire()
        return lock.release

    with ExitStack() as stack:
        try:
            stack.callback(acquire(FileLock(lock_file, fallback_to_soft=False), 0))
            # Unlinked while held: a waiter that then locks the old inode starts again.
            stack.callback(lock_file.unlink, missing_ok=True)
        except OSError as error:
            if error.errno not in _FLOCK_UNSUPPORTED:
                raise
            lock_file.unlink(missing_ok=True)
            lease = SoftFileLease(lock_file.with_suffix(".lease"), lease_duration=LEASE_SECONDS)
            stack.callback(acquire(lease, 1.2 * LEASE_SECONDS))
        yield
