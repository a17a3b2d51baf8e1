"""Measurements of a fluid run, and its errors against the PIC run that it started from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from closures.io.run import Snapshot
from closures.physics.pressure import compute_gyrotropic_pressures
from closures.physics.quantities import PRESSURES
from closures.physics.reconnection import compute_open_flux

ENERGIES = ("magnetic", "electric", "flow", "thermal")
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class RolloutResult:
    """The measurements of one run.

    Attributes:
        series: Each measurement at each output time, in the units of the run.
        divergence: The cause, time and position of a divergence; empty if there was none.
        limiter_fractions: The fraction of cells and steps in which each limiter acted.
        seconds: The elapsed time.
        notes: The closures, reference states and settings that were used.
    """

    series: dict[str, list[float]]
    divergence: str = ""
    limiter_fractions: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, float]], *details: Any) -> Self:
        """Transpose the measurements at each time. `details` are the further attributes."""
        names = dict.fromkeys(["time", *(name for row in rows for name in row)])
        return cls({name: [row.get(name, np.nan) for row in rows] for name in names}, *details)

    def compute_curves(self, p0: float) -> dict[str, np.ndarray]:
        """Return `series` with the reconnection rate, and with pressure errors in units of `p0`.

        With ten moments, `closure_energy` is the energy that the closure has added, `energy_error`
        the remaining change of the total, and `dissipated_energy` what the numerics have turned
        into heat. All three are relative to the initial total.
        """
        curves = {name: np.array(values) for name, values in self.series.items()}
        flux = curves.pop("open_flux", np.empty(0))
        curves["rate"] = -np.gradient(flux, curves["time"]) if len(flux) > 1 else flux * np.nan
        if (total := curves.pop("total_energy", None)) is not None:
            curves["closure_energy"] /= total[0]
            curves["dissipated_energy"] /= total[0]
            curves["energy_error"] = total / total[0] - 1 - curves["closure_energy"]
        return {name: x / p0 if name.startswith("error_p") else x for name, x in curves.items()}

    def compute_metrics(self, p0: float) -> dict[str, float]:
        """Return mean errors over the times after the start, and the final flux and energies."""
        curves = self.compute_curves(p0)
        if len(curves["time"]) < 2:
            return dict(self.limiter_fractions)
        metrics = {
            name.replace(prefix, renamed): np.nanmean(values[1:])
            for prefix, renamed in (("relative_error_", "relative_error_"), ("error_", "mae_"))
            for name, values in curves.items()
            if name.startswith(prefix) and not np.isnan(values[1:]).all()
        }
        metrics.update(
            reconnected=curves["reconnected"][-1],
            peak_rate=curves["rate"].max(),
            t_reached=curves["time"][-1],
            **{f"{name}_energy": curves[name][-1] for name in ENERGIES if name in curves},
        )
        if "energy_error" in curves:
            metrics |= {name: curves[name][-1] for name in ("closure_energy", "dissipated_energy")}
            metrics["energy_error"] = np.abs(curves["energy_error"]).max()
        return {name: float(value) for name, value in metrics.items()} | self.limiter_fractions


def compute_observables(state: Arrays, pic: Snapshot, initial_flux: float) -> dict[str, float]:
    """Return the open flux and the mean energy densities of `state`, at the time of `pic`.

    The flow and thermal energies are those of the species of `pic`. The reconnected fraction is
    relative to `initial_flux`.
    """
    assert pic.run.species is not None
    densities = {
        "magnetic": np.square(state["B"]).sum(axis=0) / 2,
        "electric": np.square(state["E"]).sum(axis=0) / 2,
        "flow": pic.run.species.mass * state["n"] * np.square(state["v"]).sum(axis=0) / 2,
    }
    if "P" in state:
        densities["thermal"] = np.trace(state["P"]) / 2
    means = {name: float(values.mean(dtype=np.float64)) for name, values in densities.items()}
    flux = compute_open_flux(state["B"], pic.run.spacing)
    reconnected = 1 - flux / (initial_flux or np.nan)
    return {"time": pic.time, "open_flux": flux, "reconnected": reconnected, **means}


def compute_errors(fluid: Arrays, pic: Snapshot) -> dict[str, float]:
    """Return the cell means of |fluid - pic|, also relative to those of |pic|.

    For B, |.| is the length of the vector.
    """
    pairs = {
        "n": (fluid["n"][None], pic.get_finite("n")[None]),
        "B": (fluid["B"], pic.get_finite("B")),
    }
    if "P" in pic:
        predicted = compute_gyrotropic_pressures(fluid["P"], fluid["B"])
        expected = compute_gyrotropic_pressures(pic.get_finite("P"), pic["B"])
        pairs |= {k: (predicted[i][None], expected[i][None]) for i, k in enumerate(PRESSURES)}
    errors: dict[str, float] = {}
    for name, (values, truth) in pairs.items():
        error, size = (float(np.linalg.norm(x, axis=0).mean()) for x in (values - truth, truth))
        errors |= {f"error_{name}": error, f"relative_error_{name}": error / (size or np.nan)}
    return errors
