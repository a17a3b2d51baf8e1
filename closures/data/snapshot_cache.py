"""Keep snapshots in memory, so that the jobs of a sweep in one process read them once."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from closures.io.run import Run, RunView, Snapshot
from closures.runtime.hashing import compute_digest, compute_file_signatures

_MAX_BYTES_PER_RUN = 128 * 2**20


def with_snapshot_cache(run: Run) -> Run:
    """Return `run`, as opened from files, with its first 128 MB cached until the files change."""
    signatures = compute_file_signatures(run.source_files or [Path(run.source)])
    key = compute_digest([str(run.path), run.options.to_mapping(), signatures])
    return replace(run, read=_CachedLoader(run, key))


@lru_cache(maxsize=3)
def _get_arrays(key: str) -> dict[tuple[int, str], np.ndarray]:
    return {}


class _CachedLoader(RunView):
    def __init__(self, parent: Run, key: str) -> None:
        super().__init__(parent)
        self.key = key

    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray:
        arrays = _get_arrays(self.key)
        if (snapshot.index, name) in arrays:
            return arrays[snapshot.index, name].copy()
        values = self.parent.read(snapshot, name)
        if values.nbytes + sum(x.nbytes for x in arrays.values()) <= _MAX_BYTES_PER_RUN:
            arrays[snapshot.index, name] = values.copy()
        return values
