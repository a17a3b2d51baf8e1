"""Linear stability of a pair plasma whose two species have the same gyrotropic pressures."""

from math import pi

import torch
from jaxtyping import Bool, Float
from torch import Tensor

Cells = Float[Tensor, "*cells"]
Pair = Float[Tensor, "2 *cells"]


def compute_anisotropy_bounds(pressure: Cells, B_squared: Cells) -> tuple[Cells, Cells]:
    """The mirror and firehose thresholds on one species' p_par - p_perp, at a given tr P / 3.

    For the two species together they are beta_perp (p_perp/p_par - 1) = 1 and
    p_par - p_perp = B^2. The first is a quadratic in the anisotropy.
    """
    linear, product = torch.add(pressure, B_squared, alpha=1 / 6), pressure * B_squared
    root = torch.add(linear * linear, product, alpha=1 / 3).clamp_min(1e-30).sqrt()
    return -0.5 * product / (linear + root), 0.5 * B_squared


def has_growing_waves(
    pressures: Pair, per_ln_n: Pair, per_ln_B: Pair, B_squared: Cells, angles: int = 9
) -> Bool[Tensor, "*cells"]:
    """Whether short waves grow about a state, given the total (p_par, p_perp) and their slopes.

    Waves longer than the skin depth obey anisotropic MHD, where rho w^2 / k^2 is the field's
    tension or an eigenvalue of a 2 x 2 matrix on the displacement across and along B. In shorter
    ones B no longer follows the plasma, and sound needs both pressures to rise with density.
    """
    anisotropy = pressures[0] - pressures[1]
    tension = B_squared - anisotropy
    stable = (tension >= 0) & (per_ln_n >= 0).all(dim=0)
    across = B_squared + per_ln_n[1] + per_ln_B[1]
    coupling = per_ln_n[1] * (per_ln_n[0] + per_ln_B[0] - anisotropy)
    # The ends are approached, not reached: the mirror mode needs a little k along B.
    for angle in torch.linspace(0.02, pi / 2 - 0.02, angles):
        sine, cosine = angle.sin() ** 2, angle.cos() ** 2
        first, second = sine * across + cosine * tension, cosine * per_ln_n[0]
        mixed = sine * cosine * coupling
        real = (first - second) ** 2 + 4 * mixed >= 0
        stable &= real & (first + second >= 0) & (first * second >= mixed)
    return ~stable
