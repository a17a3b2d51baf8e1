"""Names, densities and fluxes of the ten moment equations."""

from collections.abc import Sequence
from typing import Literal, get_args

from closures.physics.moments import SPACETIME_AXES, get_moment_name

EquationName = Literal[
    "continuity",
    "momentum_x", "momentum_y", "momentum_z",
    "energy_xx", "energy_yy", "energy_zz", "energy_xy", "energy_xz", "energy_yz",
]  # fmt: skip
EQUATIONS: dict[str, tuple[int, ...]] = {
    name: tuple(map(SPACETIME_AXES.index, name.partition("_")[2]))
    for name in get_args(EquationName)
}
"""For each equation, the indices k, m of the momenta in its density n <p_k p_m>."""


def format_left_side(equation: str) -> str:
    """Return the time derivative of the density of `equation`, such as d_t(n_px)."""
    return f"d_t({get_moment_name(0, *EQUATIONS[equation])})"


def list_flux_derivatives(equation: str, axes: Sequence[str]) -> list[str]:
    """Return the derivative of the flux of `equation` along each of the grid's `axes`."""
    indices = EQUATIONS[equation]
    return [f"d_{axis}({get_moment_name(SPACETIME_AXES.index(axis), *indices)})" for axis in axes]
