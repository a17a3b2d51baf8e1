"""Estimate the reference state of a run from its first snapshot."""

from dataclasses import asdict, replace

import numpy as np

from closures.errors import InputError
from closures.io.run import Run, Snapshot
from closures.physics.reference_state import ReferenceState
from closures.runtime.validation import Positive, validated_dataclass

# A current sheet is present if the box mean of n or p exceeds its mean in the strong-field cells
# by this fraction, and by this many standard deviations of those cells.
_MIN_EXCESS, _MIN_DEVIATIONS = 0.02, 0.75


@validated_dataclass
class ReferenceOverrides:
    """Upstream values, in the run's units, that replace the estimates."""

    n: Positive | None = None
    B: Positive | None = None
    p: Positive | None = None

    def apply(self, state: ReferenceState) -> ReferenceState:
        return replace(state, **{name: x for name, x in asdict(self).items() if x is not None})


NO_OVERRIDES = ReferenceOverrides()


def compute_reference_state(
    run: Run, overrides: ReferenceOverrides = NO_OVERRIDES, t_max: float = np.inf
) -> ReferenceState:
    """Return upstream n, |B| and p of the first snapshot up to `t_max` in which all are positive.

    They are box means. If the plasma is concentrated where the field is weak, as in a Harris
    sheet, they are means over the quarter of the cells with the strongest field.
    """
    if overrides.p is None and "P" not in run.availability:
        raise InputError(
            f"{run.source} lacks P, so its upstream pressure is unknown. Use a run that has it, "
            "or set data.reference.p."
        )
    species = run.species
    masses = [entry.mass for entry in run.all_species] or [1.0]
    for index in run.having(["n", "B"] if overrides.p else ["n", "B", "P"]):
        if run.times[index] > t_max:
            break
        state = overrides.apply(ReferenceState(*_estimate_upstream(run[int(index)])))
        if min(state.n, state.B, state.p) > 0:
            own = {"charge": float(species.charge), "mass": float(species.mass)} if species else {}
            return replace(state, **own, mass_ratio=float(max(masses) / min(masses)))
    raise InputError(
        f"{run.source} has no snapshot with positive density, field and pressure up to "
        f"t = {min(t_max, run.times[-1]):g}. Closures need a warm, magnetised plasma: check "
        "data.species and data.names."
    )


def _estimate_upstream(snapshot: Snapshot) -> list[float]:
    n, B = snapshot.get_finite("n"), np.linalg.norm(snapshot.get_finite("B"), axis=0)
    p = np.trace(snapshot.get_finite("P")) / 3 if "P" in snapshot else np.zeros_like(n)
    # The tolerance keeps a uniform field from being ranked by its rounding errors.
    is_strong = np.quantile(B, 0.75) * (1 - 1e-4) <= B
    has_sheet = any(
        x.mean(dtype=float) - x[is_strong].mean(dtype=float)
        > max(_MIN_EXCESS * x[is_strong].mean(), _MIN_DEVIATIONS * x[is_strong].std())
        for x in (n, p)
    )
    return [float((x[is_strong] if has_sheet else x).mean(dtype=float)) for x in (n, B, p)]
