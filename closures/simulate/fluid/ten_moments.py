"""The ten-moment model, which evolves the whole pressure tensor of each species.

    dP/dt + div(v P) = L P + P L' - div Q - nu (P - P_closure) + (2/3) H I

where L_ij = -d_j v_i + (q / m) eps_ijk B_k, Q is the third moment of the heat-flux laws, and nu the
relaxation rate. P is kept on the grid. The pressure force and the work P : grad v use adjoint
differences, so they cancel in the total energy. H returns as heat what each step loses from that
total, through viscosity, the filters and the damping of fast waves by the Runge-Kutta scheme.
"""

from collections.abc import Sequence
from math import ceil, expm1, inf

import torch
from jaxtyping import Bool
from torch import Tensor

from closures.io.run import Species
from closures.physics.tensors import COLUMNS, ROWS, UNPACKED
from closures.simulate.fluid.differences import (
    can_use_kernels,
    compute_divergence,
    compute_gradient,
    compute_weights,
)
from closures.simulate.fluid.heat_flux import (
    GradientHeatFlux,
    HammettPerkinsHeatFlux,
    HeatFluxLaw,
    LocalHeatFlux,
    add_isotropic,
    compute_scalar_pressure,
)
from closures.simulate.fluid.kernels import compute_ten_moment_rates
from closures.simulate.fluid.moments import MomentSystem, PressureLaw, build_gyrotropic_pressure
from closures.simulate.fluid.settings import FluidSettings, HeatFluxSettings
from closures.simulate.fluid.spectral import Modes, SpectralGrid
from closures.simulate.fluid.state import FluidFields, Pressure

# Lower bounds on tr P relative to its box mean, and on the eigenvalues of P relative to tr P / 3.
_TRACE_FLOOR, _EIGENVALUE_FLOOR = 1e-3, 1e-2
# The largest product of a damping rate and a forward Euler step, which is stable up to 2.
_MAX_DAMPING = 1.8
# The closures are evaluated once in this many relaxation times.
_RELAXATION_STEP = 0.25


class TenMoments(MomentSystem):
    """Closed by the sum of `heat_flux_laws`. A species with a pressure law also relaxes to it.

    `closure_energy` is the mean energy density that these two have added so far, and
    `dissipated_energy` is the integral of the mean of H.
    """

    def __init__(
        self,
        grid: SpectralGrid,
        species: Sequence[Species],
        settings: FluidSettings,
        laws: Sequence[PressureLaw | None],
        heat_flux_laws: Sequence[HeatFluxLaw],
    ) -> None:
        super().__init__(grid, species, settings, laws)
        self.heat_flux_laws = heat_flux_laws
        self.closure_energy = self.dissipated_energy = grid.k.new_zeros((), dtype=torch.float64)
        self._relaxed_species = [index for index, law in enumerate(laws) if law is not None]
        self._time_since_relaxation = 0.0
        self._unpacked, self._rows, self._columns = (
            torch.tensor(indices, device=grid.device) for indices in (UNPACKED, ROWS, COLUMNS)
        )

    def import_pressure(self, P: Tensor | None) -> Pressure:
        assert P is not None
        modes = self.grid.import_values((P[ROWS, COLUMNS] + P[COLUMNS, ROWS]) / 2)
        return make_positive_definite(self.grid.to_values(modes))[0]

    def compute_rates(
        self, fields: FluidFields, force: Tensor, stage: int, refresh: bool
    ) -> tuple[Modes, Pressure]:
        P, spacing = fields["P"], self.grid.spacing
        if can_use_kernels(P):
            rate = torch.empty_like(P)
            v, flux, B = (fields[name].contiguous().numpy() for name in ("v", "flux", "B"))
            charge, mass = self.charge.numpy().ravel(), self.mass.numpy().ravel()
            weights = compute_weights(spacing, v.dtype)
            compute_ten_moment_rates(
                v, flux, B, P.numpy(), charge, mass, weights, force.numpy(), rate.numpy()
            )
            return self.grid.to_modes(force), rate
        velocity, matrix = fields["v"][:2, None], P[self._unpacked]
        stress = velocity * fields["flux"] + matrix[:2] / self.mass
        along_x, along_y = compute_gradient(fields["v"][:, None], spacing)
        cyclotron = fields["B"][:, None, None] * (self.charge / self.mass)
        product = (
            torch.linalg.cross(matrix, cyclotron, dim=0) - along_x * matrix[0] - along_y * matrix[1]
        )
        rate = (product + product.transpose(0, 1))[self._rows, self._columns]
        flux_rate = self.grid.to_modes(force - compute_divergence(stress, spacing))
        return flux_rate, rate - compute_divergence(velocity * P, spacing)

    def finish_step(self, previous: FluidFields, fields: FluidFields, dt: float) -> Pressure:
        dissipated = self._compute_total_energy(previous) - self._compute_total_energy(fields)
        self.dissipated_energy = self.dissipated_energy + dissipated
        P = add_isotropic(fields["P"], self._compute_heating_profile(fields) * (dissipated / 1.5))
        closed = self._relax_to_closures(fields, self._conduct_heat(fields, P, dt), dt)
        self.closure_energy = self.closure_energy + _compute_thermal_energy(closed - P)
        P, is_limited = make_positive_definite(closed)
        self._count_limited("eigenvalue_floor", is_limited)
        return P

    def export_pressure(self, fields: FluidFields, shape: Sequence[int]) -> Tensor:
        return make_positive_definite(self.grid.resample(fields["P"], shape))[0]

    def compute_diagnostics(self, fields: FluidFields) -> dict[str, float]:
        return {
            "total_energy": float(self._compute_total_energy(fields)),
            "closure_energy": float(self.closure_energy),
            "dissipated_energy": float(self.dissipated_energy),
        }

    def _compute_total_energy(self, fields: FluidFields) -> Tensor:
        """Return the mean energy density of the fields and of all species, in float64."""
        flow = (fields["flux"] * fields["v"]).sum(dim=0)
        species = (self.mass * flow).add_(compute_scalar_pressure(fields["P"]), alpha=3)
        total = species.sum(dim=0) + fields["E"].square().sum(dim=0) + fields["B_squared"]
        return total.mean(dtype=torch.float64) / 2

    def _compute_heating_profile(self, fields: FluidFields) -> Tensor:
        """Return the distribution of viscous heating over species and cells, of mean sum 1."""
        along_x, along_y = compute_gradient(fields["v"], self.grid.spacing)
        shear = torch.addcmul(along_x * along_x, along_y, along_y).sum(dim=0)
        # The offset makes the profile uniform in a plasma without shear.
        weights = shear * fields["n"] * self.mass.sqrt() + 1e-30
        return weights / weights.sum(dim=0).mean()

    def _conduct_heat(self, fields: FluidFields, P: Pressure, dt: float) -> Pressure:
        """Advance `P` by the heat-flux laws, in as many forward Euler steps as are stable."""
        speed = (compute_scalar_pressure(P) / (self.mass * fields["n"])).clamp_min(0).sqrt()
        fields = {**fields, "P": P, "v_t": speed}
        rate = sum(law.compute_max_rate(fields, self.grid) for law in self.heat_flux_laws)
        # The solver reports a NaN once it has reached the flow, in the next step.
        count = max(ceil(dt * rate / _MAX_DAMPING), 1) if rate < inf else 1
        for _ in range(count):
            for law in self.heat_flux_laws:
                P = P.add(law(fields, self.grid), alpha=dt / count)
            fields = {**fields, "P": P}
        return P

    def _relax_to_closures(self, fields: FluidFields, P: Pressure, dt: float) -> Pressure:
        self._time_since_relaxation += dt
        exponent = self.settings.relaxation_rate * self._time_since_relaxation
        if exponent < _RELAXATION_STEP or not self._relaxed_species:
            return P
        self._time_since_relaxation = 0.0
        pressures = self._evaluate_laws(fields, refresh=True, count=True)
        target = P.clone()
        target[:, self._relaxed_species] = build_gyrotropic_pressure(pressures, fields["B"])
        return torch.lerp(P, target, -expm1(-exponent))


def create_heat_flux_laws(settings: HeatFluxSettings, skin_depth: Tensor) -> list[HeatFluxLaw]:
    """Return the laws whose constants are not zero. `skin_depth` has shape [species, 1, 1]."""
    gradient = GradientHeatFlux(settings.gradient * skin_depth, settings.parallel * skin_depth)
    laws: list[tuple[float, HeatFluxLaw]] = [
        (settings.local, LocalHeatFlux(settings.local / skin_depth)),
        (settings.gradient + settings.parallel, gradient),
        (settings.hammett_perkins, HammettPerkinsHeatFlux(settings.hammett_perkins)),
    ]
    return [law for constant, law in laws if constant > 0]


def make_positive_definite(P: Pressure) -> tuple[Pressure, Bool[Tensor, "species x y"]]:
    """Return `P` with its floors applied, and the cells in which they acted.

    Where an eigenvalue is too low, P is mixed with p I, which conserves the thermal energy.
    """
    p = compute_scalar_pressure(P)
    floor = _TRACE_FLOOR * p.mean(dim=(-2, -1), keepdim=True)
    xx, xy, xz, yy, yz, zz = add_isotropic(P / p, p.new_tensor(-_EIGENVALUE_FLOOR))
    # The pivots of the Cholesky factorisation are positive for a positive definite matrix.
    ratio = xy / xx
    second, coupling = yy.addcmul(ratio, xy, value=-1), yz.addcmul(ratio, xz, value=-1)
    third = zz.addcdiv(xz * xz, xx, value=-1).addcdiv_(coupling * coupling, second, value=-1)
    is_limited = torch.minimum(torch.minimum(xx, second), torch.minimum(third, p - floor)) < 0
    if not is_limited.any():
        return P, is_limited
    deviation = add_isotropic(P[:, is_limited], -p[is_limited])
    matrices = deviation[torch.tensor(UNPACKED, device=P.device)].permute(2, 0, 1)
    lowest = torch.linalg.eigvalsh(matrices.nan_to_num())[:, 0].clamp_max(-1e-30)
    p = torch.maximum(p, floor)[is_limited]
    factor = (p * (_EIGENVALUE_FLOOR - 1) / lowest).clamp_max(1)
    P = P.clone()
    P[:, is_limited] = add_isotropic(factor * deviation, p)
    return P, is_limited


def _compute_thermal_energy(P: Pressure) -> Tensor:
    """Return the mean of tr P / 2 summed over the species, in float64."""
    return 1.5 * compute_scalar_pressure(P).sum(dim=0).mean(dtype=torch.float64)
