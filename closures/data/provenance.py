"""The runs that a closure has seen, and how to recognise and reopen them."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from math import isclose
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from closures.data.splits import Split
from closures.io.run import Run
from closures.physics.reference_state import ReferenceState

Role = Literal["training", "validation", "test", "earlier"]


@dataclass(frozen=True)
class RunRecord:
    """Plain values that describe one run of a fit.

    A `test` run was only scored, and an `earlier` one was used by a previous fit of the closure.

    Attributes:
        identity: `Run.identity`, or None in a checkpoint of format 1.
        fingerprint: what format 1 has instead, the CRC-32 of the first magnetic field.
        mean_pressure: for a format 1 fit to one run, the box mean of its first pressure.
        path, options: the arguments of `open_run`; `path` is None for data in memory.
        problem: the name, version and fields of a built-in problem.
        t_max: the last training or validation time; None for a test run.
        original_t_max: the last such time in the units of `Run.original_times`.
        time_scale: `Provenance.time_scale`, by which a change of the density unit is detected.
        reference, species, units, grid: the fields of the classes of these names.
        frame, file_units: the entries of `Run.metadata`, or None.
    """

    role: Role
    path: str | None
    options: dict[str, Any]
    reference: dict[str, float]
    species: dict[str, Any] | None
    units: dict[str, Any]
    grid: dict[str, Any]
    identity: str | None = None
    fingerprint: int | None = None
    mean_pressure: float | None = None
    problem: dict[str, Any] | None = None
    t_max: float | None = None
    original_t_max: float | None = None
    time_scale: float = 1.0
    frame: list[str] | None = None
    file_units: dict[str, Any] | None = None

    @classmethod
    def from_split(cls, split: Split, role: Role, problem: dict[str, Any] | None = None) -> Self:
        run, is_seen = split.run, role != "test"
        frame, file_units = run.metadata.get("frame"), run.metadata.get("file_units")
        return cls(
            role,
            None if run.path is None else str(run.path),
            run.options.to_mapping(),
            asdict(split.reference),
            asdict(run.species) if run.species else None,
            asdict(run.units),
            asdict(run.grid),
            run.identity,
            problem=problem,
            t_max=float(split.t_max) if is_seen else None,
            original_t_max=float(run.original_times[split.early[-1], 1]) if is_seen else None,
            time_scale=float(run.provenance.time_scale),
            frame=list(frame) if frame else None,
            file_units=dict(file_units) if file_units else None,
        )

    def matches(self, run: Run) -> bool:
        """Return whether `run` shows the recorded simulation."""
        if self.fingerprint is None:
            return run.identity == self.identity
        snapshot = run[int(run.having(["B"])[0])]
        if self.mean_pressure and "P" in snapshot and self.has_species(run):
            # Runs of another seed or beta start from the same field.
            pressure = np.trace(snapshot["P"]).mean(dtype=float) / 3
            if pressure > 0 and not isclose(pressure, self.mean_pressure, rel_tol=1e-6):
                return False
        return zlib.crc32(snapshot["B"].astype("<f4").tobytes()) == self.fingerprint

    def has_species(self, run: Run) -> bool:
        """Return False if the charge or mass of the species of `run` is known to differ."""
        if not (self.species and run.species):
            return True
        is_same_mass = isclose(self.species["mass"], run.species.mass, rel_tol=1e-3)
        return is_same_mass and self.species["charge"] == run.species.charge

    def has_path(self, path: Path) -> bool:
        return self.path is not None and Path(self.path).resolve() == path.resolve()

    def get_reference(self, run: Run) -> ReferenceState:
        """Return the recorded reference state in the units of `run`, which `matches`."""
        state, factor = ReferenceState(**self.reference), self._get_time_factor(run)
        return replace(state, n=state.n / factor**2, B=state.B / factor, p=state.p / factor**2)

    def get_t_max(self, run: Run) -> float:
        """Return the last time of `run` whose snapshot holds data from the training times."""
        t_max = (self.t_max or 0.0) * self._get_time_factor(run)
        if self.original_t_max is None:
            return t_max
        is_seen = run.original_times[:, 0] <= self.original_t_max + 1e-6 * abs(self.original_t_max)
        return float(np.max(run.times[is_seen], initial=t_max))

    def _get_time_factor(self, run: Run) -> float:
        return run.provenance.time_scale / self.time_scale if self.identity else 1.0


def read_records(entries: Sequence[Mapping[str, Any]]) -> list[RunRecord]:
    """Return the records in `Calibration.runs`."""
    return [RunRecord(**entry) for entry in entries]


def find_seen_records(records: Sequence[RunRecord], run: Run) -> list[RunRecord]:
    """Return the records of training and validation runs that show the same simulation as `run`."""
    return [record for record in records if record.role != "test" and record.matches(run)]
