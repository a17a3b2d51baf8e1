"""The base class of the built-in problems."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import Field, asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from closures.errors import InputError, ParameterError
from closures.io.hdf5 import open_hdf5
from closures.io.store.writer import Series, get_partial_path
from closures.runtime.files import refuse_overwrite
from closures.runtime.locks import lock_output
from closures.runtime.progress import ProgressCallback
from closures.runtime.resources import require_disk, require_memory


@dataclass(frozen=True)
class ResourceEstimate:
    """An estimate made before the work starts. `reserved_bytes` are mapped but never used."""

    seconds: float
    memory_bytes: int
    disk_bytes: int
    reserved_bytes: int = 0


class Problem(ABC):
    """A frozen dataclass of plain values, which determine its output together with two versions.

    Raise `version` when equal fields give other values than before. Raise `output_version` when
    the store only gains quantities: the cache is renewed, but recorded problems stay valid.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    name: ClassVar[str]
    version: ClassVar[int]
    output_version: ClassVar[int] = 1
    devices: ClassVar[tuple[str, ...]] = ("cpu",)

    @abstractmethod
    def cost(self) -> ResourceEstimate: ...

    @property
    @abstractmethod
    def series(self) -> Mapping[str | None, Series]:
        """The layout of the store."""

    @abstractmethod
    def _write_store(
        self, out: Path, overwrite: bool, progress: ProgressCallback | None, device: str
    ) -> None:
        """Run the problem. A file at `get_state_path(out)` is a checkpoint of this same run."""

    @property
    def metadata(self) -> dict[str, Any]:
        versions = {"version": self.version, "output_version": self.output_version}
        return {"problem": self.name, **versions, "parameters": asdict(self)}

    def to_record(self) -> dict[str, Any]:
        """Return the keyword arguments with which `registry.rebuild_problem` gives this problem."""
        return {"name": self.name, "version": self.version, "fields": asdict(self)}

    def simulate(
        self,
        out: str | PathLike[str],
        *,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
        device: str = "cpu",
    ) -> None:
        """Write a store, which appears at `out` only once it is complete.

        An interrupted run of the same problem continues from its checkpoint, if it saved one. The
        checkpoint of another run is discarded only with `overwrite`. `device` is one of `devices`;
        it changes the rounding errors, and is no part of the run's identity.
        """
        if device not in self.devices:
            choices = ", ".join(self.devices)
            raise ParameterError.from_value("device", device, f"{self.name} runs on: {choices}.")
        out, cost = Path(out).expanduser(), self.cost()
        refuse_overwrite(out, overwrite)
        remedy = "Use fewer cells or particles, or a larger machine."
        require_memory("The run", cost.memory_bytes, remedy, reserved=cost.reserved_bytes)
        partial, state = get_partial_path(out), get_state_path(out)
        reused = sum(path.stat().st_size for path in (partial, state) if path.exists())
        require_disk(
            cost.disk_bytes, out, "Write fewer or coarser snapshots, or elsewhere.", reused
        )
        with lock_output(state):
            if not (self.has_written(state) and self.has_written(partial)):
                if state.exists() and partial.exists() and not overwrite:
                    raise InputError(
                        f"{partial} is an unfinished run with other parameters, or is damaged. "
                        "Repeat its command, choose another name, or pass overwrite=true."
                    )
                state.unlink(missing_ok=True)
            self._write_store(out, overwrite, progress, device)

    def has_written(self, path: Path) -> bool:
        """Return whether `path` is an HDF5 file with the metadata of this problem."""
        with suppress(InputError, OSError, ValueError), open_hdf5(path) as file:
            expected = json.loads(json.dumps(self.metadata))
            return expected.items() <= json.loads(file.attrs.get("metadata", "{}")).items()
        return False

    def reject(self, key: str, reason: str) -> NoReturn:
        """Raise the `ParameterError` for the value of the field `key`."""
        raise ParameterError.from_value(key, getattr(self, key), reason)


def get_state_path(out: Path) -> Path:
    """Return the path of the checkpoint of the run that writes `out`."""
    return Path(f"{get_partial_path(out)}.state")
