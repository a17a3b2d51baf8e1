"""The heat flux and the third moment in the dumps."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.interpolate import BSpline

from closures import open_run
from closures.io.run import Species
from closures.physics.heat_flux import THIRD_MOMENT_INDICES
from closures.simulate.pic.output import Output
from tests.physics.test_heat_flux import add_gamma, boost
from tests.simulate.pic.plasmas import ELECTRONS, get_particles, make_plasma, make_tiny_problem

SPECIES = (ELECTRONS, Species("ions", 1.0, 25.0))


def compute_dump(plasma, block):
    values = {}
    writer = SimpleNamespace(write=lambda index, time, step, dump: values.update(dump))
    Output(plasma.grid, SPECIES, block, True, range(1), [], []).write_due(plasma, writer)
    return values


def test_q_and_the_third_moment_equal_direct_sums_over_the_particles():
    rng = np.random.default_rng(0)

    def sample(index, x, y):
        return (0.4 * rng.exponential(size=(3, len(x))) - np.sin(y)) / 5**index

    with make_plasma(sample, species=SPECIES, shape=(6, 8), per_cell=30) as plasma:
        fine, coarse = compute_dump(plasma, 1), compute_dump(plasma, 2)
    spline = BSpline.basis_element(np.arange(-1.5, 2), extrapolate=False)
    for index, species in enumerate(SPECIES):
        positions, momenta = get_particles(plasma, index)
        weights = np.nan_to_num(spline(positions - [[2], [3]])).prod(0) / 30
        p = add_gamma(momenta)
        V = np.average(p[1:] / p[0], 1, weights)
        rest, weights = boost(p, V), species.mass * weights
        q = np.sqrt(1 - V @ V) * (p[1:] / p[0] - V[:, None]) @ (weights * (rest[0] - 1))
        Q = [rest[1:][list(ijk)].prod(0) @ (weights / p[0]) for ijk in THIRD_MOMENT_INDICES]
        for name, expected in {f"q_{species.name}": q, f"Q_{species.name}": Q}.items():
            assert fine[name][:, 2, 3] == pytest.approx(expected, rel=1e-4)
            assert coarse[name][:, 1, 1] == pytest.approx(fine[name][:, 2:4, 2:4].mean((1, 2)))


def test_an_exponential_tail_has_the_heat_flux_of_its_skewness():
    """With ux = w Exp(1), Q_xxx = 2 m n w^3 and qx = m n w^3, whatever the drift along y."""
    rng, w = np.random.default_rng(0), 0.004

    def sample(_, x, y):
        return np.array([w * rng.exponential(size=len(x)), 0.05 + 0 * x, 0 * x])

    with make_plasma(sample, species=SPECIES, shape=(4, 4), per_cell=10_000, density=2) as plasma:
        dump = compute_dump(plasma, 4)
    assert dump["q_ions"].ravel() / (50 * w**3) == pytest.approx([1, 0, 0], abs=0.05)
    assert dump["Q_ions"].ravel() / (50 * w**3) == pytest.approx([2] + [0] * 9, abs=0.1)


def test_the_third_moment_is_optional_and_changes_no_other_quantity(tmp_path):
    problem = make_tiny_problem(t_end=1, mass_ratio=25)
    problem.simulate(tmp_path / "without.h5")
    replace(problem, third_moment=True).simulate(tmp_path / "with.h5")
    without, full = (open_run(tmp_path / f"{n}.h5", species="ions")[1] for n in ("without", "with"))
    assert set(full) - set(without) == {"Q"}
    for name in without:
        np.testing.assert_array_equal(full[name], without[name])
    half_trace = full["Q"][[0, 3, 5]].sum(0) / 2
    assert np.abs(half_trace - full["q"][0]).max() < 0.01 * np.abs(full["q"][0]).max()
