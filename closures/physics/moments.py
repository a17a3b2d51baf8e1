"""The 30 independent moments that a Lorentz boost mixes, and n, v and P from them.

With p = gamma v the momentum per unit mass, `n_vx_py` is n <v_x p_y>, and so on. They are the
components of the symmetric tensors N^a = n <p^a / gamma>, T^ab and S^abc, where p^0 = gamma.
The mass shell supplies the rest: S^000 = N^0 + S^0ii and S^00k = N^k + S^kii.
"""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import numpy as np
from jaxtyping import Float

SPACETIME_AXES = "txyz"
SPATIAL_INDICES = (1, 2, 3)

INDICES = tuple(
    indices
    for rank in (1, 2, 3)
    for indices in combinations_with_replacement(range(4), rank)
    if rank < 3 or indices[1] > 0
)
"""The tensor indices of each moment, in ascending order, with 0 for time."""


def get_moment_name(*indices: int) -> str:
    """Return the name of the tensor component with `indices`, which may be in any order."""
    first, *rest = sorted(indices)
    factors = [f"v{SPACETIME_AXES[first]}"] if first else []
    factors += [f"p{SPACETIME_AXES[index]}" if index else "gamma" for index in rest]
    return "_".join(["n", *factors])


MOMENTS = tuple(get_moment_name(*indices) for indices in INDICES)
FLUID_MOMENTS = MOMENTS[:14]
"""The components of N and T, which are enough for n, v and P."""


def compute_fluid_state(
    moments: Mapping[str, Float[np.ndarray, "*grid"]], mass: float = 1.0
) -> dict[str, np.ndarray]:
    """Return n, v and P_jk = `mass` n <(v_j - <v_j>)(p_k - <p_k>)>. Empty cells get zeros."""
    space = SPATIAL_INDICES
    n = moments["n"]
    flux = np.array([moments[get_moment_name(j)] for j in space])
    momentum = np.array([moments[get_moment_name(0, k)] for k in space])
    stress = np.array([[moments[get_moment_name(j, k)] for k in space] for j in space])
    v = np.divide(flux, n, out=np.zeros_like(flux), where=n != 0)
    return {"n": n, "v": v, "P": mass * (stress - v[:, None] * momentum)}
