"""Refuse work that does not fit in memory or on disk, before it starts."""

import resource
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
from rich.filesize import decimal

from closures.errors import InputError

_PROC = Path("/proc/self")
# Smaller requests fit wherever the libraries do.
_MIN_CHECKED_BYTES = 100 << 20
# For each cgroup version: the files of the limit and the usage, and the prefix in memory.stat.
_CGROUP_FILES = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


def require_memory(
    subject: str, needed: int, remedy: str, recurring: bool = False, reserved: int = 0
) -> None:
    """Raise `InputError` if `needed` bytes exceed the free memory, a ulimit or a cgroup limit.

    The message starts with `subject` and ends with `remedy`. Work that is `recurring` can reuse
    the memory that this process still holds from the previous time. `reserved` bytes are mapped
    but never touched, and count only against a ulimit.
    """
    if needed + reserved <= _MIN_CHECKED_BYTES:
        return
    available, limit = min(_list_memory_limits(recurring, reserved))
    if needed > available:
        raise InputError(
            f"{subject} needs {decimal(needed)} of memory and {decimal(max(available, 0))} is "
            f"available{limit}. {remedy}"
        )


def _list_memory_limits(recurring: bool, reserved: int) -> Iterator[tuple[int, str]]:
    """Yield the bytes that each limit leaves to this process, and a phrase that names the limit."""
    usage = psutil.Process().memory_info()
    reusable = usage.rss if recurring else 0
    yield psutil.virtual_memory().available + reusable, ""
    for kind, used, option in (
        (resource.RLIMIT_AS, usage.vms, "-v"),
        (resource.RLIMIT_DATA, getattr(usage, "data", 0), "-d"),
    ):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - used - reserved, f" under ulimit {option}"
    for directory, (limit_file, usage_file, prefix) in _list_cgroups():
        # A cgroup may lack the memory controller, and "max" means no limit.
        with suppress(OSError, ValueError):
            free = int((directory / limit_file).read_text())
            with suppress(OSError, ValueError, KeyError):
                stat = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                # The kernel reclaims the page cache before it kills a process.
                cache = sum(int(stat[f"{prefix}{name}_file"]) for name in ("active", "inactive"))
                free -= int((directory / usage_file).read_text()) - cache - reusable
            yield free, " under the cgroup limit of this job or container"


def _list_cgroups() -> Iterator[tuple[Path, tuple[str, str, str]]]:
    """Yield this process's memory cgroups and their ancestors, where Slurm sets a job's limit."""
    if not (_PROC / "cgroup").exists():
        return
    paths = {}
    for line in (_PROC / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in (_PROC / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, file_system = line.partition(" - ")
        (root, mount_point), kind = mount.split()[3:5], file_system.split()[0]
        if kind in paths:
            # A container may mount only its own part of the hierarchy.
            relative = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else Path()
            for ancestor in (relative, *relative.parents):
                yield mount_point / ancestor, _CGROUP_FILES[kind]


def require_disk(needed: int, path: Path, remedy: str, reused: int = 0) -> None:
    """Raise `InputError` if the file `path` cannot take `needed` bytes.

    `reused` is the size of the files that it replaces. The message ends with `remedy`.
    """
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    free = shutil.disk_usage(directory).free + reused
    if needed > free:
        raise InputError(
            f"{path} needs {decimal(needed)} of disk and {directory} has {decimal(free)} free. "
            f"{remedy}"
        )
