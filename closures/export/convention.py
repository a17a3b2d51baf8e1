"""The units and axes of an export's inputs and outputs, and their description."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from jaxtyping import Int

from closures.data.provenance import RunRecord
from closures.errors import ParameterError
from closures.io.readers.si import PlasmaScales
from closures.io.run import AXES, Grid, Run, Units
from closures.models.base import BaseClosure

UnitChoice = Literal["run", "files", "si"]
AxisChoice = Literal["run", "files"]

_QUANTITIES = ("n", "v", "E", "B", "p", "length")
_SI_UNITS = ("m^-3", "m/s", "V/m", "T", "Pa", "m")
_PLASMA_UNITS = ("n0", "c", "m_e c wp/e", "m_e c wp/e", "n0 m_e c^2", "c/wp")


@dataclass(frozen=True)
class RunDescription:
    """The facts about a run that an export depends on, as in `Run` and `Run.metadata`.

    `knows_files` is False if `frame` and `file_units` were not recorded.
    """

    grid: Grid | None = None
    units: Units | None = None
    frame: Sequence[str] | None = None
    file_units: Mapping[str, Any] | None = None
    knows_files: bool = False

    @classmethod
    def from_run(cls, run: Run) -> Self:
        metadata = run.metadata
        return cls(run.grid, run.units, metadata.get("frame"), metadata.get("file_units"), True)

    @classmethod
    def from_records(cls, records: Sequence[RunRecord]) -> Self:
        """Describe the first training run of a closure, if it has one."""
        if not records:
            return cls()
        first = records[0]
        grid, units = Grid(**first.grid), Units(**first.units)
        return cls(grid, units, first.frame, first.file_units, first.identity is not None)


@dataclass(frozen=True)
class Convention:
    """The conversion between an export's values and those of `closures.open_run`.

    Attributes:
        run: the run that the export is for.
        unit_name: the name of the export's unit system, or None for the run's own.
        factors: for n, v, E, B, p and length, the export's value of one unit of the run.
        directions: the export's signed axis for each of the run's x, y and z.
        notes: further sentences for the description.
    """

    run: RunDescription
    unit_name: str | None
    factors: Mapping[str, float]
    directions: Sequence[str]
    notes: Sequence[str] = ()

    @classmethod
    def from_choices(
        cls, run: RunDescription, units: UnitChoice, axes: AxisChoice | None, n0: float | None
    ) -> Self:
        """See `export_closure` for `units`, `axes` and `n0`."""
        axes = axes or ("run" if units == "run" else "files")
        if "files" in (units, axes) and not run.knows_files:
            key, other = ("units", "") if units == "files" else ("axes", ", or axes=run")
            reason = f"The checkpoint does not record the files' {key}. Set data.path{other}."
            raise ParameterError.from_value(key, "files", reason)
        if n0 is not None and units != "si":
            raise ParameterError.from_value("n0", n0, "It applies only to units=si.")
        scales: Mapping[str, Any] = (run.file_units if units == "files" else None) or {}
        if units == "si":
            n0 = n0 or (run.units.density_si if run.units else None)
            if not n0 or (run.units and run.units.system != "plasma"):
                reason = "It needs a run in plasma units and n0, its density unit per cubic metre."
                raise ParameterError.from_value("units", units, reason)
            scales = PlasmaScales(n0).file_units
        factors = {name: float(scales.get(name, 1)) for name in _QUANTITIES}
        return cls(run, scales.get("name"), factors, (axes == "files" and run.frame) or AXES)

    @property
    def rotation(self) -> Int[np.ndarray, "3 3"]:
        """The matrix R for which (a vector of the run) = R @ (the export's vector)."""
        signs = [-1 if direction[0] == "-" else 1 for direction in self.directions]
        return np.diag(signs) @ np.eye(3, dtype=int)[[AXES.index(d[-1]) for d in self.directions]]

    def build_metadata(self, closure: BaseClosure, grid: Grid | None = None) -> dict[str, Any]:
        """Return plain values that define the interface. `grid` is in the export's units."""
        reference = asdict(closure.reference)
        return {
            "closure": closure.get_spec()["name"],
            "inputs": list(closure.inputs),
            "units": self.unit_name or "run",
            "unit_factors": dict(self.factors),
            "directions": list(self.directions),
            "reference": {k: x * self.factors.get(k, 1) for k, x in reference.items()},
            "grid": grid and {k: getattr(grid, k) for k in ("shape", "spacing", "periodic")},
            "description": " ".join(self.describe(closure, grid)),
        }

    def describe(self, closure: BaseClosure, grid: Grid | None = None) -> list[str]:
        """Return sentences that state the units, axes, grid and reference state of the export."""
        state, factors = closure.reference, self.factors
        outputs = [*closure.target.pressures, *["P"] * (closure.target.rank == 2)]
        sentences = [
            f"The closure '{_sanitize(closure.get_spec()['name'])}' gives {', '.join(outputs)} "
            f"from {', '.join(closure.inputs)}.",
            f"Units: {self._describe_units([*closure.inputs, 'p', *['length'] * bool(grid)])}.",
            f"Axes: {self._describe_axes()}.",
            f"Reference state, in these units: n = {state.n * factors['n']:.7g}, "
            f"|B| = {state.B * factors['B']:.7g}, p = {state.p * factors['p']:.7g} (beta "
            f"{state.beta:.3g}), for a species of charge {state.charge:+g} e and mass "
            f"{state.mass:g} m_e. The export is valid only for this upstream state.",
        ]
        if grid:
            axes = ", ".join(direction[-1] for direction in self.directions[: grid.ndim])
            spacing = [float(f"{size:.7g}") for size in grid.spacing]
            sentences.append(
                f"Grid: array axes {axes} in increasing order, shape {list(grid.shape)}, spacing "
                f"{spacing}, periodic {list(grid.periodic)}."
            )
        if violations := closure.calibration.find_range_violations(state):
            sentences.append(f"Outside the training range: {'; '.join(violations)}.")
        return [*sentences, *self.notes]

    def format_comment(self, closure: BaseClosure, prefix: str) -> str:
        """Return `describe` as lines that start with the comment marker `prefix`."""
        lines = [line for text in self.describe(closure) for line in textwrap.wrap(text, 96)]
        return "".join(f"{prefix} {line}\n" for line in lines)

    def _describe_units(self, quantities: Sequence[str]) -> str:
        def list_units(units: Sequence[str]) -> str:
            named = dict(zip(_QUANTITIES, units, strict=True))
            return ", ".join(f"{name} in {named[name]}" for name in quantities)

        if self.unit_name == "SI":
            return f"SI, with {list_units(_SI_UNITS)}"
        run, units = self.run, "the units of closures.open_run"
        if self.unit_name is not None:
            factors = ", ".join(f"{name} times {self.factors[name]:.9g}" for name in quantities)
            units = f"{_sanitize(self.unit_name)}, that is {factors} relative to {units}"
        if run.units is None or run.units.system == "plasma":
            density = run.units and run.units.density_si
            n0 = f"n0 = {density:.9g} m^-3" if density else "the run's density unit n0"
            units += f": {list_units(_PLASMA_UNITS)}, where wp is the plasma frequency at {n0}"
        if self.unit_name is None and run.file_units:
            factors = ", ".join(f"{name} by {run.file_units[name]:.9g}" for name in quantities)
            files = _sanitize(run.file_units["name"])
            units += (
                f". These are NOT the units of the run's files ({files}): to convert to those, "
                f"multiply {factors}, or export with units=files"
            )
        return units

    def _describe_axes(self) -> str:
        frame = self.run.frame
        if not self.run.knows_files:
            return (
                "vector components x, y, z as closures.open_run returns them, with the grid along "
                "x and y. Files with another grid plane, such as x-z, have other components"
            )
        if not frame or list(frame) == list(self.directions):
            return "vector components x, y, z as in the run's files"
        return (
            f"vector components are NOT those of the run's files. Pass ({', '.join(frame)}) of "
            "the files as (x, y, z), or export with axes=files"
        )


def _sanitize(name: object) -> str:
    """Replace the characters of a name from a file that could end a comment."""
    return re.sub(r"[^\w .,=()+-]", "_", str(name), flags=re.ASCII)[:80]
