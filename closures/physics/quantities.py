"""The quantities that a closure can predict."""

from dataclasses import dataclass
from typing import Literal

PRESSURES = ("p_par", "p_perp")
TENSOR = ("Pxx", "Pxy", "Pxz", "Pyy", "Pyz", "Pzz")

TargetName = Literal["p_par", "p_perp", "both", "tensor"]


@dataclass(frozen=True)
class Target:
    """`components` are fitted, and `pressures` can be computed from them.

    `rank` and `parity` say how the components transform under rotations and reflections.
    `scale` names their entry in `ReferenceState.compute_scales`.
    """

    components: tuple[str, ...]
    pressures: tuple[str, ...]
    rank: int = 0
    parity: int = 1
    scale: str = "p"


TARGETS: dict[str, Target] = {
    "p_par": Target(("p_par",), ("p_par",)),
    "p_perp": Target(("p_perp",), ("p_perp",)),
    "both": Target(PRESSURES, PRESSURES),
    "tensor": Target(TENSOR, PRESSURES, rank=2),
}
