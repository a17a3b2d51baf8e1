"""The on-disk cache in the user's cache directory."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from closures.runtime.hashing import compute_digest
from closures.runtime.locks import lock_output


def get_cache_path(prefix: str, key: Any, suffix: str) -> Path:
    """Return the path of the cache entry for `key`, which holds all that determines its content."""
    return user_cache_path("closures") / f"{prefix}-{compute_digest(key)[:16]}{suffix}"


def ensure_cached(path: Path, create: Callable[[Path], object]) -> Path:
    """Return `path`, after calling `create(path)` if it is missing. `create` writes atomically.

    Of several processes that request one entry, one creates it and the others wait.
    """
    if not path.exists():
        # `create` may lock `path` itself.
        with lock_output(path.with_name(f"{path.name}.entry"), wait=True):
            if not path.exists():
                create(path)
    return path
