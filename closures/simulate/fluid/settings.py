"""The numerical settings of the fluid solver, which are the same for every closure."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from closures.runtime.validation import NonNegative, Positive, validated_dataclass

# The upstream B / sqrt(n) of arXiv:2506.14048, whose skin depth is 1.
_PAPER_ALFVEN_SPEED = 0.29**0.5

Coefficient = Annotated[NonNegative, Field(le=1e12)]
Dimensionless = Annotated[NonNegative, Field(le=100)]


@validated_dataclass
class HeatFluxSettings:
    """The dimensionless constants of the analytic heat-flux laws, whose effects add.

    With d the skin depth of a species, `local` is k0 d of `LocalHeatFlux`, `gradient` and
    `parallel` are the two lengths of `GradientHeatFlux` divided by d, and `hammett_perkins` is
    the strength of `HammettPerkinsHeatFlux`. The defaults were tuned on built-in PIC runs.
    """

    local: Dimensionless = 0.01
    gradient: Dimensionless = 0.03
    parallel: Dimensionless = 3.0
    hammett_perkins: Dimensionless = 0.0


@validated_dataclass
class FluidSettings:
    """Lengths are in c/wp and times in 1/wp. The defaults suit the plasma of arXiv:2506.14048.

    moments: 5 takes the pressures from a closure, and 10 evolves the pressure tensor.
    spacing: the largest cell size.
    viscosity: the kinematic viscosity at unit mass. It is divided by the root of the mass.
    filter_rate: the damping rate of the shortest wave of every field. It scales as k^8.
    density_filter: the same for the total density, scaling as k^4. It keeps stripes of near
        vacuum from growing beside a thin current sheet.
    limiter: whether a closure's anisotropy is clamped to the firehose and mirror thresholds.
    refresh: the interval between evaluations of a closure's non-local inputs, with five moments.
    relaxation_rate: the rate at which ten moments relax to the pressures of a closure.
    cfl: the time step as a fraction of the largest stable one.
    """

    moments: Literal[5, 10] = 5
    spacing: Annotated[Positive, Field(ge=1e-12)] = 0.8
    viscosity: Coefficient = 0.02
    filter_rate: Coefficient = 2.0
    density_filter: Coefficient = 0.4
    limiter: bool = True
    refresh: Coefficient = 2.0
    relaxation_rate: Coefficient = 0.01
    heat_flux: HeatFluxSettings = HeatFluxSettings()
    cfl: Annotated[Positive, Field(ge=0.01, lt=1)] = 0.9
    precision: Literal["float32", "float64"] = "float32"

    @classmethod
    def from_scales(cls, skin_depth: float, alfven_speed: float, **overrides: Any) -> Self:
        """Scale the defaults to the electrons of a plasma. `overrides` are not scaled."""
        time = skin_depth * _PAPER_ALFVEN_SPEED / alfven_speed
        default = cls()
        scaled = cls(
            spacing=default.spacing * skin_depth,
            viscosity=default.viscosity * skin_depth**2 / time,
            filter_rate=default.filter_rate / time,
            density_filter=default.density_filter / time,
            refresh=default.refresh * time,
            relaxation_rate=default.relaxation_rate / time,
        )
        return replace(scaled, **overrides)
