"""The plasma units in SI, with the constants of CODATA 2022."""

from dataclasses import dataclass
from math import sqrt

from closures.io.metadata import FileUnits

LIGHT_SPEED = 299_792_458.0
ELEMENTARY_CHARGE = 1.602176634e-19
ELECTRON_MASS = 9.1093837139e-31
VACUUM_PERMITTIVITY = 8.8541878188e-12
VACUUM_PERMEABILITY = 1 / (VACUUM_PERMITTIVITY * LIGHT_SPEED**2)


@dataclass(frozen=True)
class PlasmaScales:
    """The SI value of each plasma unit, for the reference density `n0` per cubic metre."""

    n0: float

    @property
    def time(self) -> float:
        return sqrt(VACUUM_PERMITTIVITY * ELECTRON_MASS / self.n0) / ELEMENTARY_CHARGE

    @property
    def length(self) -> float:
        return LIGHT_SPEED * self.time

    @property
    def magnetic(self) -> float:
        return ELECTRON_MASS / (ELEMENTARY_CHARGE * self.time)

    @property
    def electric(self) -> float:
        return LIGHT_SPEED * self.magnetic

    @property
    def pressure(self) -> float:
        return self.n0 * ELECTRON_MASS * LIGHT_SPEED**2

    @property
    def file_units(self) -> FileUnits:
        return FileUnits(
            name="SI",
            n=self.n0,
            v=LIGHT_SPEED,
            E=self.electric,
            B=self.magnetic,
            p=self.pressure,
            length=self.length,
        )


def round_significant(value: float) -> float:
    """Round to six digits, which removes float32 error and differences between CODATA editions."""
    return float(f"{value:.6g}")
