import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from closures.physics.tensors import COLUMNS, ROWS, UNPACKED
from closures.simulate.fluid import differences, ten_moments
from closures.simulate.fluid.heat_flux import (
    GradientHeatFlux,
    HammettPerkinsHeatFlux,
    LocalHeatFlux,
    compute_heat_flux_vector,
)
from closures.simulate.fluid.spectral import SpectralGrid
from closures.simulate.fluid.ten_moments import make_positive_definite
from tests.simulate.fluid.solvers import (
    DISSIPATIVE,
    evolve_fields,
    make_polytrope,
    make_smooth_plasma,
    make_solver,
    make_species,
    make_uniform_plasma,
)

LAWS = [LocalHeatFlux(0.1), GradientHeatFlux(0.2, 1.0), HammettPerkinsHeatFlux(0.5)]


def compute_eigenvalues(P):
    return torch.linalg.eigvalsh(P[torch.tensor(UNPACKED)].flatten(2).permute(2, 0, 1))


def compute_total_energy(fields, species):
    mass = torch.tensor([s.mass for s in species])[:, None, None]
    particles = mass * fields["n"] * fields["v"].square().sum(0) + fields["P"][[0, 3, 5]].sum(0)
    return (particles.sum(0) + fields["E"].square().sum(0) + fields["B"].square().sum(0)).mean() / 2


@pytest.mark.parametrize("mass_ratio", [1.0, 100.0])
@pytest.mark.parametrize("law", [None, make_polytrope(0.06, 0.05)], ids=["alone", "relaxed"])
def test_total_energy_changes_only_by_the_reported_closure_source(mass_ratio, law):
    species = make_species(mass_ratio)
    solver = make_solver(
        (12.0, 10.0), law, species, LAWS, moments=10, relaxation_rate=0.03, **DISSIPATIVE
    )
    first, last = evolve_fields(solver, make_smooth_plasma(), [0, 40])
    initial, final = (float(compute_total_energy(fields, species)) for fields in (first, last))
    diagnostics = solver.system.compute_diagnostics(last)
    assert diagnostics["total_energy"] == pytest.approx(final, rel=1e-12)
    assert final - diagnostics["closure_energy"] == pytest.approx(initial, rel=1e-9)
    source = diagnostics["closure_energy"] / initial
    assert source > 0.1 if law else abs(source) < 1e-12
    assert diagnostics["dissipated_energy"] > 0.02 * initial


def test_ideal_equations_conserve_energy_without_returned_heat():
    solver = make_solver((12.0, 10.0), None, make_species(4.0), moments=10, spacing=0.5, cfl=0.3)
    first, last = evolve_fields(solver, make_smooth_plasma(), [0, 4])
    heating = (last["P"] - first["P"])[[0, 3, 5]].sum(dim=(0, 1)).mean() / 2
    assert abs(solver.system.dissipated_energy) < 0.01 * abs(heating)


def test_viscosity_heats_where_the_flow_is_sheared():
    solver = make_solver((40.0, 4.0), moments=10, viscosity=0.5, spacing=1.25)
    plasma, k = make_uniform_plasma((32, 4), pressure=(1e-6,) * 3), 2 * np.pi / 40
    phase = k * 1.25 * torch.arange(32.0)[:, None]
    plasma["flux"][2] += 1e-3 * phase.cos()
    first, last = evolve_fields(solver, plasma, [0, 1])
    heating = (last["P"] - first["P"])[[0, 3, 5]].sum(dim=0) / 2
    expected = 0.5 * (1e-3 * k * phase.sin()).square().expand_as(heating)
    assert_allclose(heating, expected, rtol=0.02, atol=1e-10)


def test_pressure_stays_positive_definite_at_an_unresolved_front():
    solver = make_solver((12.0, 10.0), moments=10, **DISSIPATIVE)
    plasma = make_smooth_plasma()
    plasma["P"][..., :8, :] *= 1e-3
    history = evolve_fields(solver, plasma, range(0, 12, 2))
    assert solver.system.get_limiter_fractions()["eigenvalue_floor"] > 0
    assert min(compute_eigenvalues(fields["P"]).min() for fields in history) > 0


def test_floor_keeps_the_trace_and_every_valid_tensor():
    generator = torch.Generator().manual_seed(0)
    P = 0.5 * torch.randn(6, 2, 20, 20, generator=generator, dtype=torch.float64)
    P[[0, 3, 5]] += 0.8
    floored, is_limited = make_positive_definite(P)
    before, after = compute_eigenvalues(P), compute_eigenvalues(floored)
    is_warm = before.mean(dim=1) > 1e-3
    assert torch.equal(is_limited.flatten(), (before[:, 0] < 0.01 * before.mean(dim=1)) | ~is_warm)
    assert torch.equal(floored[:, ~is_limited], P[:, ~is_limited])
    assert (after[:, 0] > 0.0099 * after.mean(dim=1)).all() and not is_warm.all()
    assert_allclose(after[is_warm].sum(dim=1), before[is_warm].sum(dim=1))


def test_pressure_rotates_at_twice_the_cyclotron_frequency_in_the_sense_of_the_charge():
    solver = make_solver((8.0, 8.0), species=make_species(4.0), moments=10, spacing=2.0, cfl=0.1)
    plasma = make_uniform_plasma((4, 4), (0, 0, 0.5), (0.03, 0.01, 0.02))
    _, last = evolve_fields(solver, plasma, [0, 2])
    # Electrons turn anticlockwise about B, from x towards y.
    assert_allclose(last["P"][1, :, 0, 0], 0.01 * np.sin([2.0, -0.5]), rtol=1e-4)


def test_pressure_relaxes_to_the_closure_at_the_relaxation_rate():
    law = make_polytrope(0.05, 0.02)
    solver = make_solver((8.0, 8.0), law, moments=10, spacing=2.0, relaxation_rate=0.5)
    _, last = evolve_fields(solver, make_uniform_plasma((4, 4), (0, 0.5, 0)), [0, 3])
    expected = 0.01 + np.array([0.01, 0, 0, 0.04, 0, 0.01]) * (1 - np.exp(-1.5))
    assert_allclose(last["P"][:, 0, 0, 0], expected * [1, 0, 0, 1, 0, 1], atol=1e-12)


def test_local_law_isotropises_at_k0_times_the_thermal_speed():
    laws = [LocalHeatFlux(2.0)]
    solver = make_solver((8.0, 8.0), None, make_species(4.0), laws, moments=10, cfl=0.1)
    _, last = evolve_fields(
        solver, make_uniform_plasma((4, 4), pressure=(0.02, 0.005, 0.005)), [0, 2]
    )
    anisotropy = (last["P"][0] - last["P"][3])[:, 0, 0]
    assert_allclose(anisotropy, 0.015 * np.exp(-2 * 2.0 * np.array([0.1, 0.05])), rtol=5e-3)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        # b = (0.6, 0, 0.8), and the wave has k = 0.5 along x.
        (GradientHeatFlux(0.3, 2.0), 1.5 * 0.5 * np.array([0.3 + 2 * 0.36, 0, 2 * 0.48])),
        (HammettPerkinsHeatFlux(), (8 / np.pi) ** 0.5 * np.array([5 / 6, 0, 0])),
    ],
)
def test_heat_flux_of_a_temperature_wave(law, expected):
    grid = SpectralGrid((4 * np.pi, np.pi), np.pi / 4, torch.float64)
    phase = 0.5 * grid.spacing[0] * torch.arange(16.0).double()[:, None].expand(16, 4)
    plasma = make_uniform_plasma((16, 4), (0.3, 0, 0.4), (1, 1, 1), density=(2.0,))
    P = plasma["P"][ROWS, COLUMNS] * plasma["n"] * (0.01 + 0.001 * phase.cos())
    fields = plasma | {"P": P, "B_squared": 0.25, "v_t": 0.05 * plasma["n"]}
    Q = law.compute_third_moment(fields, grid)
    amplitude = 2.0 * 0.1 * 0.001 * expected[:, None, None]
    assert_allclose(compute_heat_flux_vector(Q)[:, 0], amplitude * phase.sin().numpy(), atol=1e-9)
    divergence = grid.to_values(grid.compute_divergence(*grid.to_modes(Q[:2])))
    assert_allclose(law(fields, grid), -divergence, atol=1e-9)


@pytest.mark.parametrize("kind", [LocalHeatFlux, GradientHeatFlux, HammettPerkinsHeatFlux])
def test_law_constants_can_be_fitted_by_gradient(kind):
    solver = make_solver((12.0, 10.0), moments=10)
    _, fields = evolve_fields(solver, make_smooth_plasma(), [0, 1])
    fields = {name: values.clone() for name, values in fields.items()}
    constant = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    loss = kind(constant)(fields | {"v_t": 0.1 * fields["n"]}, solver.grid).square().sum()
    loss.backward()
    assert loss > 0
    assert constant.grad.item() == pytest.approx(2 * loss.item() / 0.5)


def test_strong_conduction_is_stable():
    laws = [GradientHeatFlux(5.0, 20.0), LocalHeatFlux(30.0), HammettPerkinsHeatFlux(10.0)]
    solver = make_solver((12.0, 10.0), heat_flux_laws=laws, moments=10, **DISSIPATIVE)
    _, last = evolve_fields(solver, make_smooth_plasma(), [0, 4])
    temperature = last["P"][0] / last["n"]
    assert temperature.std() < 0.02 * temperature.mean()


def test_tensor_operations_agree_with_the_numba_kernels(monkeypatch):
    def compute_final_fields():
        solver = make_solver((12.0, 9.0), None, make_species(4.0), LAWS, moments=10, **DISSIPATIVE)
        return evolve_fields(solver, make_smooth_plasma(), [0, 3])[-1]

    expected = compute_final_fields()
    for module in (differences, ten_moments):
        monkeypatch.setattr(module, "can_use_kernels", lambda _: False)
    for name, values in compute_final_fields().items():
        assert_allclose(values, expected[name], atol=1e-13)
