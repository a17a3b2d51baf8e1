"""Renormalise a run in plasma units to another unit of density."""

from dataclasses import replace
from math import sqrt

import numpy as np

from closures.errors import InputError
from closures.io.metadata import FileUnits
from closures.io.provenance import Provenance
from closures.io.run import Run, RunView, Snapshot
from closures.physics.moments import MOMENTS

# Each quantity's unit is proportional to the unit of density to this power.
_DENSITY_POWERS = {"v": 0, "u": 0, "Az": 0, "E": 0.5, "B": 0.5} | dict.fromkeys(
    (*MOMENTS, "P", "p_par", "p_perp", "q", "Q", "J", "energy"), 1
)
_UNSCALED = FileUnits(name="the files' plasma units", n=1, v=1, E=1, B=1, p=1, length=1)


def rescale_density(run: Run, density: float) -> Run:
    """Make `density` the unit of density, and its inverse plasma frequency the unit of time.

    The Vlasov-Maxwell equations hold in either normalisation. Quantities of unknown dimension
    cannot be converted, and are listed in `metadata["unread"]`.
    """
    if run.units.system != "plasma":
        raise InputError(
            f"data.unit_density needs plasma units, and {run.source} is in {run.units.system} "
            "units. Unset it."
        )
    frequency, metadata = sqrt(density), run.metadata.copy()
    unknown = [name for name in run.availability if name not in _DENSITY_POWERS]
    metadata["unread"] = [*metadata.get("unread", ()), *unknown]
    if metadata.get("dt") is not None:
        metadata["dt"] *= frequency
    old = metadata.get("file_units", _UNSCALED)
    metadata["file_units"] = old | {
        "n": old["n"] * density,
        "p": old["p"] * density,
        "E": old["E"] * frequency,
        "B": old["B"] * frequency,
        "length": old["length"] / frequency,
    }
    grid, density_si = run.grid, run.units.density_si
    return replace(
        run,
        grid=replace(
            grid,
            spacing=tuple(h * frequency for h in grid.spacing),
            origin=tuple(x * frequency for x in grid.origin),
        ),
        times=run.times * frequency,
        availability={k: mask for k, mask in run.availability.items() if k in _DENSITY_POWERS},
        read=_RescaledView(run, density),
        units=replace(run.units, density_si=density_si and density_si * density),
        metadata=metadata,
    )


class _RescaledView(RunView):
    def __init__(self, parent: Run, density: float) -> None:
        super().__init__(parent)
        self.density = density

    def __call__(self, snapshot: Snapshot, name: str) -> np.ndarray:
        values = self.get_parent_snapshot(snapshot.index)[name]
        return values / self.density ** _DENSITY_POWERS[name]

    def get_provenance(self) -> Provenance:
        return self.parent.provenance.rescale_time(sqrt(self.density))
