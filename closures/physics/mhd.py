"""Ideal MHD in the variables of arXiv:2312.05339, with the magnetic pressure B^2/2."""

import numpy as np
from jaxtyping import Float

DIRECTIONS = ("x", "y", "z")
VELOCITY = ("vx", "vy", "vz")
FIELD = ("Bx", "By", "Bz")
VARIABLES = ("rho", *VELOCITY, *FIELD, "pstar", "E")

CONSERVED = {
    "rho": ("rho",),
    **{f"rho_{v}": ("rho", v) for v in VELOCITY},
    **{b: (b,) for b in FIELD},
    "E": ("E",),
}
"""The name of each equation, and the factors of the quantity that it evolves."""

SYMBOLS = {"rho": r"\rho", "pstar": "p^*"} | {n: f"{n[0]}_{n[1]}" for n in (*VELOCITY, *FIELD)}


def compute_variables(
    rho: Float[np.ndarray, "*grid"],
    v: Float[np.ndarray, "3 *grid"],
    p: Float[np.ndarray, "*grid"],
    b: Float[np.ndarray, "3 *grid"],
    gamma: float,
) -> Float[np.ndarray, "9 *grid"]:
    """`VARIABLES`, with p* = p + B^2/2 and E = p/(gamma - 1) + rho v^2/2 + B^2/2."""
    magnetic = np.square(b).sum(axis=0) / 2
    energy = p / (gamma - 1) + rho * np.square(v).sum(axis=0) / 2 + magnetic
    return np.stack([rho, *v, *b, p + magnetic, energy])
