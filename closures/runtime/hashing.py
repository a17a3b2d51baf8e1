"""Digests of values, and signatures that show whether files have changed."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def compute_digest(value: Any) -> str:
    """Return the hexadecimal SHA-256 of `value`: bytes, or anything that JSON can represent.

    Mappings are compared without regard to key order. Other objects count as their `repr`.
    """
    if not isinstance(value, bytes | memoryview):
        value = json.dumps(value, sort_keys=True, default=repr).encode()
    return hashlib.sha256(value).hexdigest()


def compute_file_signatures(files: Iterable[Path]) -> dict[str, list[int]]:
    """Map each file's absolute path to its size and modification time in ns, through symlinks.

    A missing file gets an empty list. Use it with `Run.source_files` in the key of a cache.
    """
    signatures: dict[str, list[int]] = {}
    for file in files:
        try:
            status = file.stat()
            signatures[str(file.absolute())] = [status.st_size, status.st_mtime_ns]
        except FileNotFoundError:
            signatures[str(file.absolute())] = []
    return signatures
