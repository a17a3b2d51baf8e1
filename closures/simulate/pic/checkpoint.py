"""Save the state of a run beside its partial store, and load it after an interruption."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import WritableHDF5, open_hdf5
from closures.io.store.writer import StoreWriter
from closures.runtime.files import commit_file
from closures.runtime.hashing import compute_digest
from closures.simulate.pic.bins import Bins, allocate_aligned
from closures.simulate.pic.plasma import Plasma, State
from closures.simulate.problem import get_state_path


class Checkpoint:
    """The state of the run that writes `out`. `metadata` is the store's, and identifies the run."""

    def __init__(self, out: Path, metadata: Mapping[str, Any]) -> None:
        self.path, self._metadata = get_state_path(out), metadata
        # A fixed name, so that the remainder of a killed save is replaced by the next one.
        self.temporary = Path(f"{self.path}.new")

    def save(self, plasma: Plasma, writer: StoreWriter) -> None:
        # The snapshots reach the disk first, so that no state is ever ahead of them.
        writer.flush()
        with writer.partial.open("r+b") as handle:
            os.fsync(handle.fileno())
        plasma.synchronize()
        arrays = plasma.bins._asdict() | {"E": plasma.E, "B": plasma.B, "step": plasma.step}
        with closing(WritableHDF5(self.temporary, "w")) as target:
            target.file.attrs["metadata"] = json.dumps(dict(self._metadata))
            target.file.attrs["checksum"] = _compute_checksum(arrays)
            target.file.update(arrays)
        commit_file(self.temporary, self.path)

    def load(self) -> State:
        with open_hdf5(self.path) as file:
            arrays = {name: file[name][()] for name in ("start", "counts", "E", "B", "step")}
            arrays["blocks"] = allocate_aligned(*file["blocks"].shape)
            file["blocks"].read_direct(arrays["blocks"])
            checksum = file.attrs["checksum"]
        # The kernels check no bounds, so a damaged state must not reach them.
        if checksum != _compute_checksum(arrays):
            raise InputError(f"{self.path} is damaged. Delete it to start the run again.")
        bins = Bins(*(arrays[name] for name in Bins._fields))
        return State(bins, arrays["E"], arrays["B"], int(arrays["step"]))


def _compute_checksum(arrays: Mapping[str, Any]) -> str:
    return compute_digest(
        {name: compute_digest(np.ascontiguousarray(array).data) for name, array in arrays.items()}
    )
