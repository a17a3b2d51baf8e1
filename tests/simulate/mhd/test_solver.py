from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from closures.errors import InputError
from closures.io.run import Grid
from closures.simulate.mhd import Blast, BrioWu, OrszagTang
from closures.simulate.mhd.layout import TILE_COLUMNS
from closures.simulate.mhd.solver import InitialState, Solver

GAMMA = 5 / 3


def make_grid(shape, lengths, periodic):
    spacing = np.divide(lengths, shape)
    return Grid(shape, spacing, spacing / 2, periodic)


def advance_to(solver, time):
    list(solver.advance_through([time]))
    return solver.get_fields()


def make_random_state(seed, grid):
    """Random values in every variable, with a field that is the curl of a potential."""
    rng = np.random.default_rng(seed)
    (nx, ny), (dx, dy) = grid.shape, grid.spacing
    potential = np.pad(0.2 * min(dx, dy) * rng.normal(size=grid.shape), (0, 1), "wrap")
    rho, p = rng.uniform(0.5, 2, (2, nx, ny))
    vx, vy, vz, bz = rng.uniform(-0.5, 0.5, (4, nx, ny))
    bx, by = 0.4 + np.diff(potential, axis=1) / dy, -np.diff(potential, axis=0) / dx
    return InitialState(rho, p, vx, vy, vz, bx, by, bz)


def compute_totals(fields):
    rho, v, p, field = fields.values()
    energy = p / (GAMMA - 1) + (rho * v**2 + field**2).sum(axis=0) / 2
    return np.mean([rho, energy, *(rho * v), *field], axis=(1, 2))


def compute_alfven_wave_error(shape, lengths):
    """A circularly polarised Alfven wave is exact at any amplitude, and has speed 1 here."""
    grid = make_grid(shape, lengths, [True] * len(shape))
    (nx, ny), (lx, ly) = (*shape, 1)[:2], (*lengths, 1.0)[:2]
    k = 2 * np.pi * np.array([1 / lx, (ny > 1) / ly])
    size = np.hypot(*k)
    cos, sin = k / size
    x, y = np.linspace(0, lx, nx + 1)[:, None], np.linspace(0, ly, ny + 1)
    potential = 0.1 * np.cos(k[0] * x + k[1] * y) / size
    phase = k[0] * (x[:-1] + x[1:]) / 2 + k[1] * (y[:-1] + y[1:]) / 2

    def compute_wave(phase):
        return 0.1 * np.array([-sin * np.sin(phase), cos * np.sin(phase), np.cos(phase)])

    bx, by = cos + np.diff(potential, axis=1) * ny / ly, sin - np.diff(potential, axis=0) * nx / lx
    start = InitialState(1.0, 0.1, *-compute_wave(phase), bx, by, compute_wave(phase)[2])
    fields = advance_to(Solver(grid, start, gamma=GAMMA, cfl=0.4), 0.7)
    exact = compute_wave(phase - 0.7 * size).reshape(3, *shape)
    background = np.reshape([cos, sin, 0], (3, *[1] * len(shape)))
    return abs(fields["v"] + exact).mean() + abs(fields["B"] - background - exact).mean()


@pytest.mark.parametrize("lengths", [(1.0,), (2.0, 1.0)])
def test_a_smooth_wave_converges_at_second_order(lengths):
    errors = [compute_alfven_wave_error((n,) * len(lengths), lengths) for n in (32, 64, 128)]
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx([2, 2], abs=0.15)


def test_sod_tube_reaches_the_exact_plateaus():
    fields = advance_to(BrioWu(b0=0, gamma=1.4, nx=400).create_solver(), 0.2)
    measured = [fields["rho"][235], fields["rho"][310], fields["p"][270], fields["v"][0, 270]]
    assert measured == pytest.approx([0.42632, 0.26557, 0.30313, 0.92745], rel=2e-3)


@given(st.integers(0, 1000))
def test_a_periodic_box_conserves_everything(seed):
    grid = make_grid((13, 9), (1, 0.5), (True, True))
    solver = Solver(grid, make_random_state(seed, grid), gamma=GAMMA, cfl=0.4)
    before = compute_totals(solver.get_fields())
    np.testing.assert_allclose(compute_totals(advance_to(solver, 0.3)), before, atol=1e-14, rtol=0)


@given(st.integers(0, 1000), st.tuples(st.booleans(), st.booleans()))
def test_div_b_stays_at_rounding(seed, periodic):
    grid = make_grid((13, 9), (1, 0.5), periodic)
    solver = Solver(grid, make_random_state(seed, grid), gamma=GAMMA, cfl=0.4)
    advance_to(solver, 0.3)
    assert abs(solver.compute_divergence()).max() * min(grid.spacing) < 1e-14


@pytest.mark.parametrize("periodic", [(True, False), (False, True)])
def test_swapping_the_axes_swaps_the_result(periodic):
    """The long axis is cut into tiles one way round, and not the other."""
    shape = (TILE_COLUMNS + 7, 6)
    grid = make_grid(shape, (50, 1), periodic)
    start = make_random_state(0, grid)
    swap = {"vx": "vy", "vy": "vx", "bx": "by", "by": "bx"}
    swapped = InitialState(**{swap.get(name, name): v.T for name, v in asdict(start).items()})
    one = advance_to(Solver(grid, start, gamma=GAMMA, cfl=0.4), 0.5)
    other_grid = make_grid(shape[::-1], (1, 50), periodic[::-1])
    other = advance_to(Solver(other_grid, swapped, gamma=GAMMA, cfl=0.4), 0.5)
    for name, values in other.items():
        back = values.T if values.ndim == 2 else values[[1, 0, 2]].swapaxes(1, 2)
        np.testing.assert_allclose(back, one[name], atol=1e-11)


def test_one_dimension_equals_a_uniform_strip():
    left = (np.arange(600) < 300)[:, None]
    start = InitialState(
        1 - 0.8 * left, 1.0, vz=0.3 * left, bx=0.7, by=1.0 - 2 * left, bz=0.5 * left
    )
    line = advance_to(Solver(make_grid((600,), (1,), (False,)), start, gamma=GAMMA, cfl=0.4), 0.02)
    strip = advance_to(
        Solver(make_grid((600, 4), (1, 1), (False, True)), start, gamma=GAMMA, cfl=0.4), 0.02
    )
    for name, values in line.items():
        np.testing.assert_allclose(strip[name][..., 2], values, atol=1e-11)


def test_the_vortex_keeps_its_point_symmetry_to_the_last_bit():
    fields = advance_to(OrszagTang(nx=50).create_solver(), 1.0)
    np.testing.assert_array_equal(fields["rho"], fields["rho"][::-1, ::-1])
    np.testing.assert_array_equal(fields["B"], -fields["B"][:, ::-1, ::-1])


def test_threads_change_no_bit():
    grid = make_grid((150, 131), (1, 1), (True, False))
    solvers = [
        Solver(grid, make_random_state(1, grid), gamma=GAMMA, cfl=0.4, threads=n) for n in (1, 3)
    ]
    one, three = (advance_to(solver, 0.02) for solver in solvers)
    for name, values in one.items():
        np.testing.assert_array_equal(three[name], values)


def test_the_floor_accounts_for_all_energy_gained():
    solver = Blast(nx=32, b0=10).create_solver()
    heat, before = (
        solver.get_fields()["p"].mean() / (GAMMA - 1),
        compute_totals(solver.get_fields())[1],
    )
    gained = compute_totals(advance_to(solver, 0.05))[1] - before
    assert gained > 1e-4
    assert gained == pytest.approx(solver.floor_heat * heat)


def test_an_emptied_cell_stops_the_run_with_a_message():
    start = InitialState(1.0, 1e-3, vx=np.where(np.arange(64) % 2, -50.0, 50.0)[:, None], by=1.0)
    with pytest.raises(InputError, match="stopped at t"):
        advance_to(Solver(make_grid((64,), (1,), (True,)), start, gamma=GAMMA, cfl=3.0), 1.0)
