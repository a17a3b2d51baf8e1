"""The equations of ideal MHD and their weak-field limit."""

from collections import defaultdict
from collections.abc import Sequence

from closures.physics.mhd import CONSERVED, DIRECTIONS, FIELD, VARIABLES

RightSide = dict[tuple[tuple[str, ...], str], float]
"""Coefficients by (factors, axis of the derivative)."""


def build_true_equations(axes: Sequence[str]) -> dict[str, RightSide]:
    """d/dt of each conserved quantity, for fields that vary along `axes` only."""
    sides: dict[str, RightSide] = {name: defaultdict(float) for name in CONSERVED}

    def add_flux(name: str, axis: str, sign: int, *factors: str) -> None:
        sides[name][tuple(sorted(factors, key=VARIABLES.index)), axis] -= sign

    for j in axes:
        add_flux("rho", j, 1, "rho", f"v{j}")
        add_flux(f"rho_v{j}", j, 1, "pstar")
        add_flux("E", j, 1, "E", f"v{j}")
        add_flux("E", j, 1, "pstar", f"v{j}")
        for i in DIRECTIONS:
            add_flux(f"rho_v{i}", j, 1, "rho", f"v{i}", f"v{j}")
            add_flux(f"rho_v{i}", j, -1, f"B{i}", f"B{j}")
            add_flux(f"B{i}", j, 1, f"B{i}", f"v{j}")
            add_flux(f"B{i}", j, -1, f"v{i}", f"B{j}")
            add_flux("E", j, -1, f"B{j}", f"B{i}", f"v{i}")
    return {name: {key: c for key, c in side.items() if c} for name, side in sides.items()}


def build_euler_equations(axes: Sequence[str]) -> dict[str, RightSide]:
    """The limit of a weak field: `build_true_equations` without B, in which p* is the pressure."""
    return {
        name: {key: c for key, c in side.items() if not set(key[0]) & set(FIELD)}
        for name, side in build_true_equations(axes).items()
        if name not in FIELD
    }
