"""Volumes, their means, and their rows in each frame."""

import numpy as np
import pytest

from closures.discovery.two_fluid.availability import EquationAvailability
from closures.discovery.two_fluid.boosts import LorentzBoosts
from closures.discovery.two_fluid.frames import FrameMatrices
from closures.discovery.two_fluid.lorentz_rows import compute_boosted_rows, compute_lab_rows
from closures.discovery.two_fluid.problems import RegressionProblem
from closures.discovery.two_fluid.product_means import SegmentArray
from closures.discovery.two_fluid.volume_sampler import VolumeSampler
from closures.discovery.two_fluid.windows import Window
from closures.physics.lorentz import VARIABLES, build_boost_matrix, build_variable_matrix
from closures.sparse.terms import Term
from tests.particle_runs import DT, make_array_run, make_particle_run


def load_first_segment(availability, window, percentile=0):
    sampler = VolumeSampler(availability.find_segments(), window, percentile)
    terms = availability.list_factors(availability.problems)
    variables = list(dict.fromkeys(Term(term.powers) for term in terms))
    array = SegmentArray(
        sampler.segments[0].read_products(variables, sampler.get_padding(0)), variables
    )
    return sampler, array, list(dict.fromkeys([*variables, *terms]))


def compute_means(sampler, candidates, array, target, factors):
    corners = sampler.find_corners(0, candidates, array, target)
    return array.compute_means(factors, sampler.weights[0], corners)


def test_the_libraries_have_the_sizes_of_appendix_b():
    problems = EquationAvailability.from_runs([make_particle_run()]).problems.values()
    assert [len(q.library) for q in problems] == [91, *[136] * 3, *[190] * 3, *[253] * 3]


@pytest.mark.parametrize("name", ["continuity", "momentum_y", "energy_xx", "energy_xz"])
@pytest.mark.parametrize("velocity", [(0.7, 0, 0), (0, -0.5, 0), (0, 0, 0)])
def test_rows_equal_boosting_each_point_then_multiplying_then_averaging(name, velocity):
    run = make_particle_run()
    availability = EquationAvailability.from_runs([run], [name])
    problem = availability.problems[name]
    sampler, array, factors = load_first_segment(availability, Window("box", 5, 3))
    # This volume wraps round both axes.
    means = array.compute_means(factors, sampler.weights[0], np.array([[2, 37, 25]]))
    frames = FrameMatrices.from_velocities(np.array([0]), np.array([velocity], float))

    lab = [[*(s[m] for m in VARIABLES[:30]), *s["E"], *s["B"]] for s in run]
    block = np.roll(np.swapaxes(lab, 0, 1).astype(float), (-37, -25), (2, 3))[:, 2:7, :7, :7]
    boost = build_boost_matrix(np.array(velocity, float))
    boosted = np.tensordot(build_variable_matrix(boost), block, 1)
    gradient = np.gradient(boosted, DT, *run.spacing, axis=(1, 2, 3))
    slopes = np.tensordot(np.linalg.inv(boost).T[:3, :3], gradient, 1)
    values = dict(zip(VARIABLES, boosted, strict=True))
    for axis, slope in zip("txy", slopes, strict=True):
        values |= {f"d_{axis}({v})": d for v, d in zip(VARIABLES, slope, strict=True)}
    expected = [
        np.prod([np.ones(boosted.shape[1:]), *(values[f] for f in factors)], 0)[
            1:-1, 1:-1, 1:-1
        ].mean()
        for factors in (*(term.factors for term in problem.library), [str(problem.target)])
    ]

    assert compute_boosted_rows(problem, means, frames)[0] == pytest.approx(
        expected, rel=1e-4, abs=2e-6
    )
    if not any(velocity):
        assert compute_lab_rows(problem, means)[0] == pytest.approx(expected, rel=1e-4, abs=2e-6)


@pytest.mark.parametrize("units", ["plasma", "arbitrary"])
@pytest.mark.parametrize("size", [1e-25, 1.0, 1e25])
@pytest.mark.parametrize(
    "window", [Window("box", 5, 5), Window("smooth", 3, 3), Window("smooth", 9, 7)]
)
def test_every_window_is_exact_on_a_plane_in_any_units(window, size, units):
    t, x = np.meshgrid(0.1 * np.arange(12), 0.5 * np.arange(30), indexing="ij")
    run = make_array_run(t[:, 0], periodic=(False,), units=units, f=size * (2 * t - 3 * x))
    problem = RegressionProblem.from_text("d_t(f)", ["d_x(f)"])
    sampler, array, factors = load_first_segment(
        EquationAvailability.from_runs([run], custom=problem), window
    )
    means = compute_means(sampler, np.arange(sampler.volume_count), array, problem.target, factors)
    expected = [1, -3 * size, 9 * size**2, 2 * size]
    assert compute_lab_rows(problem, means) / expected == pytest.approx(1, rel=3e-4)


@pytest.mark.parametrize(("order", "variance"), [(1, 1 / 6), (2, 1 / 4), (3, 1 / 3)])
def test_shape_correction_matches_its_second_order_expansion(order, variance):
    run = make_array_run(range(5), f=np.ones((5, 200)), metadata={"particle_shape": order})
    (segment,) = EquationAvailability.from_runs(
        [run], custom=RegressionProblem.from_text("d_t(f)", ["f"])
    ).find_segments()
    (matrix,) = Window("smooth", 61, 3).compute_weights(segment).shape_correction
    x = np.arange(-30, 31)
    log_slope = -8 * x / (31**2 - x**2)
    assert matrix @ np.ones(61) == pytest.approx(1)
    assert (matrix @ x - x)[15:46] == pytest.approx(-variance * log_slope[15:46], abs=3e-4)


def test_samples_are_distinct_and_centred_above_the_percentile():
    values = np.random.default_rng(0).permutation(400).reshape(10, 40).astype(float)
    problem = RegressionProblem.from_text("f", ["d_x(f)"], degree=1)
    availability = EquationAvailability.from_runs(
        [make_array_run(range(10), f=values)], custom=problem
    )
    sampler, array, factors = load_first_segment(availability, Window("box", 1, 1), percentile=70)
    ((_, sample, candidates),) = sampler.draw_candidates(10_000, np.random.default_rng(0))
    centres = compute_lab_rows(
        problem, compute_means(sampler, candidates, array, problem.target, factors)
    )
    assert sorted(sample) == list(range(96))
    assert np.sort(centres[:, -1]) == pytest.approx(np.sort(values[1:-1].ravel())[-96:])


def test_boosts_are_along_the_axes_and_uniform_in_gamma():
    velocity = LorentzBoosts(1, gamma_max=1.5).draw_velocities(np.arange(8000), ndim=2, seed=3)
    gamma = (1 - (velocity**2).sum(1)) ** -0.5
    assert np.quantile(gamma, [0, 0.25, 0.5, 1]) == pytest.approx([1, 1.125, 1.25, 1.5], abs=0.01)
    assert (np.count_nonzero(velocity, axis=1) == 1).all()
    for side in (velocity > 0, velocity < 0):
        assert side.mean(0) == pytest.approx([0.25, 0.25, 0], abs=0.02)


@pytest.mark.parametrize("copies", [0, 0.5, 1, 7, 600])
def test_boosted_copies_do_not_depend_on_batching(copies):
    def list_boosts(*batches):
        return sorted(
            (batch[volume], tuple(matrix[0]))
            for batch in batches
            for frames in LorentzBoosts(copies).draw_frames(batch, 10, ndim=2, seed=1)
            for volume, matrix in zip(frames.volume_index, frames.derivatives, strict=True)
        )

    single_batch = list_boosts(np.arange(10))
    assert len(single_batch) == 10 * copies
    assert single_batch == list_boosts(np.array([7, 11, 2]), np.array([9, 0, 1, 3, 4, 5, 6, 8]))
