"""The quantities that every snapshot computes on request from its stored ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from closures.physics.magnetic_field import compute_curl, compute_vector_potential
from closures.physics.pressure import compute_gyrotropic_pressures

if TYPE_CHECKING:
    from closures.io.run import Run, Snapshot


def find_derived_inputs(run: Run) -> dict[str, tuple[str, ...]]:
    """Return the inputs of each quantity that `run` can derive and does not store."""
    if run.units.system == "arbitrary":
        return {}
    inputs: dict[str, tuple[str, ...]] = {"p_par": ("P", "B"), "p_perp": ("P", "B"), "J": ("B",)}
    if run.units.system == "mhd":
        inputs |= {"p_par": ("p",), "p_perp": ("p",)}
    if run.grid.ndim == 2:
        inputs["Az"] = ("B",)
    return {name: required for name, required in inputs.items() if name not in run.availability}


def compute_derived(snapshot: Snapshot, name: str) -> np.ndarray:
    """Return the quantity `name`, a key of `find_derived_inputs`."""
    run = snapshot.run
    if name == "J":
        return compute_curl(snapshot["B"], run.spacing, run.periodic)
    if name == "Az":
        return compute_vector_potential(snapshot["B"], run.spacing, run.periodic)
    if run.units.system == "mhd":
        return snapshot["p"].copy()
    p_par, p_perp = compute_gyrotropic_pressures(snapshot["P"], snapshot["B"])
    return p_par if name == "p_par" else p_perp
