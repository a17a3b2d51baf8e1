"""The upstream state of one species in one run, which defines the units of a closure."""

from dataclasses import dataclass
from math import sqrt

PLASMA_PARAMETERS = ("beta", "magnetization", "mass", "mass_ratio")
"""The dimensionless numbers of a `ReferenceState`, which no change of units removes."""


@dataclass(frozen=True)
class ReferenceState:
    """Upstream density `n`, field strength `B` and scalar pressure `p`, in the run's units.

    `charge` is in units of e and `mass` in electron masses. `mass_ratio` is that of the heaviest
    species of the run to the lightest.
    """

    n: float
    B: float
    p: float
    charge: float = -1.0
    mass: float = 1.0
    mass_ratio: float = 1.0

    @property
    def beta(self) -> float:
        return 2 * self.p / self.B**2

    @property
    def magnetization(self) -> float:
        """B / sqrt(n), the ratio of the electron cyclotron and plasma frequencies."""
        return self.B / sqrt(self.n)

    @property
    def alfven_speed(self) -> float:
        """B / sqrt(m n), with the mass of this species alone."""
        return self.B / sqrt(self.mass * self.n)

    @property
    def skin_depth(self) -> float:
        """The electron skin depth c/wp at density `n`. In plasma units it also equals 1/wp."""
        return 1 / sqrt(self.n)

    def get_parameters(self) -> list[float]:
        """Return the values of `PLASMA_PARAMETERS`."""
        return [getattr(self, name) for name in PLASMA_PARAMETERS]

    def compute_scales(self) -> dict[str, float]:
        """Return the natural unit of n, v, E, B, p and length."""
        speed, length = self.alfven_speed, self.skin_depth
        return dict(n=self.n, v=speed, E=speed * self.B, B=self.B, p=self.p, length=length)  # noqa: C408

    def __str__(self) -> str:
        return (
            f"n = {self.n:.4g}, |B| = {self.B:.4g}, p = {self.p:.4g} (beta {self.beta:.3g}, "
            f"B/sqrt(n) {self.magnetization:.3g}, mass {self.mass:g}, "
            f"mass ratio {self.mass_ratio:g})"
        )
