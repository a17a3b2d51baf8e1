"""The initial condition of the fluid solver, taken from a snapshot of a PIC run."""

from collections.abc import Mapping
from contextlib import suppress
from math import isclose

import numpy as np
import torch
from torch import Tensor

from closures.errors import InputError
from closures.io.run import Run, Snapshot, Species
from closures.simulate.fluid.solver import FluidSolver
from closures.simulate.fluid.spectral import SpectralGrid
from closures.simulate.fluid.state import FluidState

REQUIRED_QUANTITIES = ("n", "v", "E", "B")
# In units of c, of m c^2, and of the sum of |q| n.
_MAX_FLOW, _MAX_TEMPERATURE, _MAX_NET_CHARGE = 0.7, 0.25, 0.01


class InitialCondition:
    """Every species of a run at the time of `snapshot`, or an `InputError` if it is no fluid.

    `snapshots` maps each species, by increasing mass and charge, to its snapshot. That is None for
    the unstored species of a pair plasma, which follows from neutrality and from curl B = J.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, run = snapshot, snapshot.run
        _require_supported_run(run)
        own = run.species
        assert own is not None
        others = [species for species in run.all_species if species != own]
        self._is_pair_assumed = not others
        if not others:
            others = [Species("positrons" if own.charge < 0 else "electrons", -own.charge, 1.0)]
        found = {own: snapshot} | {s: _find_snapshot(run, s, snapshot.time) for s in others}
        self.snapshots = dict(sorted(found.items(), key=lambda x: (x[0].mass, x[0].charge)))
        is_pair = [s.charge for s in others] == [-own.charge] and all(
            isclose(s.mass, 1, rel_tol=1e-3) for s in found
        )
        missing = [species.name for species, stored in found.items() if stored is None]
        if missing and not is_pair:
            lacking = "a second species" if self._is_pair_assumed else ", ".join(missing)
            raise InputError(
                f"{run.source} is not a pair plasma, and lacks n and v of {lacking} at "
                f"t = {snapshot.time:g}. Use a run that stores the moments of every species."
            )
        stored = {species: x for species, x in found.items() if x is not None}
        for species, moments in stored.items():
            _require_fluid_regime(moments, species)
        charges = [species.charge * x["n"].mean() for species, x in stored.items()]
        is_charged = abs(sum(charges)) > _MAX_NET_CHARGE * np.abs(charges).sum()
        _refuse_first(run, {"has species whose charges do not cancel": is_charged and not missing})

    @property
    def species(self) -> list[Species]:
        return list(self.snapshots)

    @property
    def runs(self) -> list[Run]:
        """The run of each stored species."""
        return [snapshot.run for snapshot in self.snapshots.values() if snapshot is not None]

    @property
    def box(self) -> list[float]:
        grid = self.snapshot.run.grid
        return [count * h for count, h in zip(grid.shape, grid.spacing, strict=True)]

    @property
    def has_pressure(self) -> bool:
        return all("P" in snapshot for snapshot in self.snapshots.values() if snapshot is not None)

    def create_state(self, solver: FluidSolver) -> FluidState:
        """Return the state on the grid of `solver`. An unstored species gets the other's P."""
        sources = [snapshot or self.snapshot for snapshot in self.snapshots.values()]
        n, v = (torch.stack([_read_tensor(x, name) for x in sources], dim=-3) for name in "nv")
        E, B = (_read_tensor(self.snapshot, name) for name in "EB")
        flux = n * v
        for index, (species, snapshot) in enumerate(self.snapshots.items()):
            if snapshot is None:
                missing_current = _compute_current(solver.grid, B) / species.charge
                if self._is_pair_assumed:
                    _require_half_of_current(self.snapshot.run, flux[:, index], missing_current)
                flux[:, index] += missing_current
        if not self.has_pressure:
            return solver.create_state(n, flux, E, B)
        P = torch.stack([_read_tensor(x, "P") for x in sources], dim=-3)
        return solver.create_state(n, flux, E, B, P)


def _read_tensor(snapshot: Snapshot, name: str) -> Tensor:
    return torch.tensor(snapshot.get_finite(name))


def _find_snapshot(run: Run, species: Species, time: float) -> Snapshot | None:
    """Return the snapshot of another species at `time`, if it has n and v on the same grid."""
    # The files may name a species without holding its moments.
    with suppress(InputError):
        other = run.open_species(species.name)
        for index in other.having(("n", "v")):
            if other.grid == run.grid and isclose(other.times[index], time, rel_tol=1e-6):
                return other[int(index)]
    return None


def _compute_current(grid: SpectralGrid, B: Tensor) -> Tensor:
    curl = grid.to_values(grid.compute_curl(grid.import_values(B)))
    return grid.resample(curl, B.shape[1:]).to(B)


def _require_supported_run(run: Run) -> None:
    extra_terms = [*run.metadata.get("source_terms", ()), *run.metadata.get("external_fields", ())]
    reasons = {
        "is not in plasma units": run.units.system != "plasma",
        f"is {run.grid.ndim}D": run.grid.ndim != 2,
        "is not periodic": not all(run.periodic),
        "has a moving window": run.metadata.get("moving_window"),
        f"has terms that the fluid equations lack ({', '.join(extra_terms)})": extra_terms,
        "names no species; if it is the electrons, set data.species=electrons": not run.species,
    }
    _refuse_first(run, reasons)


def _require_fluid_regime(snapshot: Snapshot, species: Species) -> None:
    n, speed = snapshot.get_finite("n"), np.linalg.norm(snapshot.get_finite("v"), axis=0)
    p = np.trace(snapshot.get_finite("P")).mean() / 3 if "P" in snapshot else 0.0
    reasons = {
        "has vacuum": n.min() <= 0,
        f"has flows above {_MAX_FLOW} c": speed.max() > _MAX_FLOW,
        f"is hotter than {_MAX_TEMPERATURE} m c^2": p > _MAX_TEMPERATURE * species.mass * n.mean(),
        "has no charge": species.charge == 0,
    }
    suffix = f"in {species.name} at t = {snapshot.time:g}"
    _refuse_first(snapshot.run, {f"{text} {suffix}": holds for text, holds in reasons.items()})


def _require_half_of_current(run: Run, flux: Tensor, current: Tensor) -> None:
    """Electrons carry half of the current beside positrons, and nearly all of it beside ions."""
    fraction = float(-(flux * current).sum() / current.square().sum())
    reason = f"names no second species, and its particles carry {fraction:.0%} of the current"
    _refuse_first(run, {f"{reason}, not half as in a pair plasma": not 0.35 < fraction < 0.65})


def _refuse_first(run: Run, reasons: Mapping[str, object]) -> None:
    """Raise an `InputError` with the first key of `reasons` whose value is true."""
    for reason in (reason for reason, holds in reasons.items() if holds):
        raise InputError(
            f"{run.source} {reason}. The fluid solver takes a neutral, non-relativistic plasma "
            "in a periodic 2D box."
        )
