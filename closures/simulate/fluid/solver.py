"""Advance charged fluids and Maxwell's equations with fourth-order Runge-Kutta steps.

For each species, of charge q, mass m and kinematic viscosity nu:

    dn/dt + div(n v) = 0
    d(n v)/dt + div(n v v + P / m - nu n grad v) = (q / m) n (E + v x B)
    dE/dt = curl B - sum q n v,    dB/dt = -curl E

A `MomentSystem` supplies P. Continuity and Ampere's law share one flux and one Fourier derivative,
and the filters act alike on E and on the charge. So mass, div B and Gauss's law change only by
rounding.
"""

from collections.abc import Callable, Iterator, Sequence
from math import ceil, sqrt

import torch
from torch import Tensor

from closures.errors import ParameterError
from closures.simulate.fluid.moments import MomentSystem
from closures.simulate.fluid.state import FluidFields, FluidState, split_variables

# The extent of the Runge-Kutta scheme's stability region along the imaginary axis.
_STABLE_PHASE = 2 * sqrt(2)
# The largest factor by which viscosity may shorten the time step.
_MAX_VISCOUS_SLOWDOWN = 100


class SolverDivergedError(ArithmeticError):
    """The state became invalid at `time` and at `position`, measured from the first grid point."""

    def __init__(self, time: float, position: Sequence[float], cause: str) -> None:
        super().__init__(f"{cause} at t = {time:.5g}")
        self.time, self.position = time, position


class FluidSolver:
    """Evolves the species of `system` on its grid, with its settings."""

    def __init__(self, system: MomentSystem) -> None:
        self.system, self.grid, self.settings = system, system.grid, system.settings
        self._charge_to_mass = system.charge / system.mass
        self._max_charge_to_mass = float(self._charge_to_mass.abs().max())
        diffusion = 4 * float(system.viscosity.max()) * sum(h**-2 for h in self.grid.spacing)
        self._viscous_rate = 2 * diffusion
        if self._viscous_rate > _MAX_VISCOUS_SLOWDOWN * self.grid.k_max:
            viscosity = self.settings.viscosity
            limit = viscosity * _MAX_VISCOUS_SLOWDOWN * self.grid.k_max / self._viscous_rate
            reason = f"On this grid it must be at most {limit:.3g}, since it limits the time step."
            raise ParameterError.from_value("viscosity", viscosity, reason)

    def create_state(
        self, n: Tensor, flux: Tensor, E: Tensor, B: Tensor, P: Tensor | None = None
    ) -> FluidState:
        """Return a state that satisfies div B = 0 and Gauss's law, from values on any grid.

        The shapes are those of `FluidFields`. Ten moments also need P [3, 3, species, x, y].
        """
        n, flux, E, B = map(self.grid.import_values, (n, flux, E, B))
        E = self.grid.impose_divergence(E, (self.system.charge * n).sum(dim=0))
        modes = torch.cat([n, flux.flatten(0, 1), E, self.grid.impose_divergence(B, 0.0)])
        return FluidState(modes, self.system.import_pressure(P))

    def compute_time_step(self, fields: FluidFields) -> float:
        """Return the largest stable step, set by light waves, gyration and viscosity."""
        plasma = (self.system.charge * self._charge_to_mass * fields["n"]).sum(dim=0)
        # The pressure tensor rotates at twice the cyclotron frequency.
        gyration = self._max_charge_to_mass * (2 if len(fields["P"]) else 1)
        squared = torch.add(plasma, fields["B_squared"], alpha=gyration**2)
        frequency = sqrt(self.grid.k_max**2 + float(squared.max()))
        return _STABLE_PHASE / max(frequency, self._viscous_rate)

    @torch.inference_mode()
    def evolve(self, state: FluidState, times: Sequence[float]) -> Iterator[FluidState]:
        """Yield the state at each of `times`, the first of which is the time of `state`.

        Raises `SolverDivergedError` at a zero density, a flow of c or a NaN.
        """
        time, fields = times[0], state.compute_fields(self.grid)
        self._require_valid(time, fields, fields)
        yield state
        for end in times[1:]:
            while time < end:
                # Equal steps up to `end`, which are planned again if they become unstable.
                count = ceil((end - time) / (self.settings.cfl * self.compute_time_step(fields)))
                dt = (end - time) / count
                apply_filters = self._create_filters(fields["n"], dt)
                refresh_steps = max(int(self.settings.refresh / dt + 1e-2), 1)
                for remaining in reversed(range(count)):
                    refresh = (count - 1 - remaining) % refresh_steps == 0
                    state = apply_filters(self._take_step(state, fields, dt, refresh))
                    time = end - remaining * dt
                    previous, fields = fields, state.compute_fields(self.grid)
                    self._require_valid(time, fields, previous)
                    fields["P"] = self.system.finish_step(previous, fields, dt)
                    state = state._replace(P=fields["P"])
                    if remaining % 4 == 0 and dt > self.compute_time_step(fields):
                        break
            yield state

    def _take_step(
        self, state: FluidState, fields: FluidFields, dt: float, refresh: bool
    ) -> FluidState:
        # Viscosity is slow beside the step, so its force is held through the stages.
        drag = self._compute_viscous_force(fields["n"], fields["v"])
        slope = total = self._compute_rates(state, fields, drag, 0, refresh)
        for stage, (fraction, weight) in enumerate(((0.5, 2), (0.5, 2), (1.0, 1)), start=1):
            trial = state.add(slope, fraction * dt)
            slope = self._compute_rates(trial, trial.compute_fields(self.grid), drag, stage, False)
            total = total.add(slope, weight)
        return state.add(total, dt / 6)

    def _compute_rates(
        self, state: FluidState, fields: FluidFields, drag: Tensor, stage: int, refresh: bool
    ) -> FluidState:
        grid, flux, B = self.grid, fields["flux"].unbind(), fields["B"].unbind()
        lorentz = fields["n"] * fields["E"][:, None]
        for i, component in enumerate(lorentz):
            component.addcmul_(flux[i - 2], B[i - 1]).addcmul_(flux[i - 1], B[i - 2], value=-1)
        force = torch.addcmul(drag, self._charge_to_mass, lorentz)
        flux_rate, pressure_rate = self.system.compute_rates(fields, force, stage, refresh)

        flux_modes, field_modes = split_variables(state.modes)[1], state.modes[-6:]
        curl_E, E_rate = grid.compute_curl(field_modes.unflatten(0, (2, 3)).swapaxes(0, 1)).unbind(
            1
        )
        for species, modes in zip(self.system.species, flux_modes.unbind(1), strict=True):
            E_rate.sub_(modes, alpha=species.charge)
        n_rate = -grid.compute_divergence(flux_modes[0], flux_modes[1])
        rates = torch.cat([n_rate, flux_rate.flatten(0, 1), E_rate, -curl_E])
        return FluidState(rates, pressure_rate)

    def _compute_viscous_force(self, n: Tensor, v: Tensor) -> Tensor:
        """Return div(nu n grad v), by differences across cell faces, which need no transforms."""
        parts = []
        for axis, h in zip((-2, -1), self.grid.spacing, strict=True):
            conductance = (n + n.roll(-1, axis)) * (self.system.viscosity / (2 * h * h))
            stress = conductance * (v.roll(-1, axis) - v)
            parts.append(stress - stress.roll(1, axis))
        return parts[0] + parts[1]

    def _create_filters(self, n: Tensor, dt: float) -> Callable[[FluidState], FluidState]:
        """Return the function that damps short waves over one step of `dt`."""
        grid, charge = self.grid, self.system.charge
        wavenumber = (grid.k / grid.k_max).clamp_max(1)
        retained = torch.exp(-dt * self.settings.filter_rate * wavenumber**8) * grid.mask
        removed = -torch.expm1(-dt * self.settings.density_filter * wavenumber**4)
        # Each sign of charge loses half of the removed sum of |q| n, divided among its species by
        # their mean densities. That leaves the charge density unchanged.
        mean = n.mean(dim=(1, 2), keepdim=True)
        positive, negative = ((q.clamp_min(0) * mean).sum() for q in (charge, -charge))
        weights = mean / (2 * torch.where(charge > 0, positive, negative))
        removed = removed * weights * (positive * negative > 0)

        def apply_filters(state: FluidState) -> FluidState:
            modes = state.modes * retained
            density = modes[: len(charge)]
            density -= removed * (charge.abs() * density).sum(dim=0)
            P = grid.to_values(grid.to_modes(state.P) * retained) if len(state.P) else state.P
            return FluidState(modes, P)

        return apply_filters

    def _require_valid(self, time: float, fields: FluidFields, previous: FluidFields) -> None:
        n, v = fields["n"], fields["v"]
        if n.min() > 0 and v.abs().max() < 1:
            return
        if not v.isfinite().all():
            # A NaN reaches every cell within a step, so report the fastest cell of the last step.
            cause, severity = "The fields became NaN", previous["v"].abs().amax(dim=0)
        elif n.min() <= 0:
            cause, severity = "The density fell to zero", -n
        else:
            cause, severity = "The flow reached the speed of light", v.abs().amax(dim=0)
        cell = divmod(int(severity.amax(dim=0).argmax()), self.grid.shape[1])
        position = [index * h for index, h in zip(cell, self.grid.spacing, strict=True)]
        raise SolverDivergedError(time, position, cause)
