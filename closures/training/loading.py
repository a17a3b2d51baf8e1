"""Load a closure from a checkpoint, and bind it to a run."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from closures.data.compatibility import find_reference_state
from closures.data.provenance import RunRecord, read_records
from closures.data.reference import ReferenceOverrides
from closures.data.sources import RunSource, open_with_records
from closures.errors import InputError, prefix_keys
from closures.io.run import Run
from closures.models.base import BaseClosure
from closures.models.calibration import Calibration
from closures.models.registry import build_closure
from closures.training.checkpoint import RECORD_KEY, find_checkpoint_file, read_checkpoint


@dataclass(frozen=True)
class LoadedCheckpoint:
    """The closure in `file`, in the units of its first training run, and the file's `record`."""

    file: Path
    closure: BaseClosure
    record: dict[str, Any]

    @classmethod
    def from_file(cls, path: str | PathLike[str] | None) -> Self:
        """Load a checkpoint, or the last one in the output directory `path`."""
        file = find_checkpoint_file(path)
        checkpoint = read_checkpoint(file)
        record = checkpoint[RECORD_KEY]
        if record["kind"] != "closure":
            raise InputError(f"{file} holds {record['kind']}. Give the checkpoint of a closure.")
        closure = build_closure({"name": record["name"], "settings": record["settings"]})
        closure.calibration = Calibration.from_record(record["calibration"])
        weights = checkpoint["state_dict"].items()
        try:
            closure.load_state_dict(
                {
                    key.removeprefix("closure."): x
                    for key, x in weights
                    if key.startswith("closure.")
                }
            )
        except RuntimeError as error:
            raise InputError(
                f"The weights in {file} do not fit the class registered as {record['name']!r}. "
                "Import the version of that class which was trained."
            ) from error
        return cls(file, closure.eval(), record)

    @property
    def runs(self) -> list[RunRecord]:
        """The runs of the fit. The first one defines the closure's units."""
        return read_records(self.closure.calibration.runs)

    @property
    def notes(self) -> list[str]:
        """What a report or an export must say about this checkpoint."""
        return [] if self.record["finished"] else [f"{self.file} is from an unfinished fit."]

    def open_runs(
        self,
        path: "RunSource | Sequence[RunSource] | None" = None,
        options: Mapping[str, Any] | None = None,
        cache: bool = False,
    ) -> list[Run]:
        """Open `path`, by default the runs that the fit was scored on; see `open_with_records`."""
        given = {key: x for key, x in (options or {}).items() if x not in (None, {})}
        return open_with_records(self.runs, path, given, cache)

    def bind(self, run: Run, reference: Mapping[str, float | None] | None = None) -> BaseClosure:
        """Return the closure for the plasma of `run`, or raise if `run` is incompatible.

        `reference` holds upstream `n`, `B` or `p` to use in place of the estimates.
        """
        if not self.runs:
            raise InputError(
                f"{self.file} was not fitted through a ClosureDataModule, so its reference state "
                "is unknown. Load it without a run."
            )
        with prefix_keys("reference"):
            overrides = ReferenceOverrides(**reference or {})
        return self.closure.with_reference(find_reference_state(run, self.runs, overrides))


def load_closure(
    path: str | PathLike[str],
    run: "RunSource | None" = None,
    reference: Mapping[str, float] | None = None,
) -> BaseClosure:
    """Return the closure in the checkpoint at `path`, ready for `predict`.

    It predicts the plasma of `run`, by default the training run. `reference` replaces upstream
    `n`, `B` or `p`. An unfinished fit and a plasma outside the training range give a warning.
    """
    loaded = LoadedCheckpoint.from_file(path)
    closure = loaded.closure
    if run is not None:
        closure = loaded.bind(loaded.open_runs(run)[0], reference)
    elif reference:
        with prefix_keys("reference"):
            closure.reference = ReferenceOverrides(**reference).apply(closure.reference)
    for note in (*loaded.notes, *describe_range_violations(closure)):
        warnings.warn(note, stacklevel=2)
    return closure


def describe_range_violations(closure: BaseClosure) -> list[str]:
    """Return a note if the plasma that `closure` predicts is outside its training range."""
    violations = closure.calibration.find_range_violations(closure.reference)
    return [f"The plasma is outside the training range: {'; '.join(violations)}."] * bool(
        violations
    )
