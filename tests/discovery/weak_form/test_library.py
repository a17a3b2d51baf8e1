from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from closures import open_run
from closures.discovery.weak_form.fields import FieldSet
from closures.discovery.weak_form.library import Method, build_mhd_searches, build_mhd_symmetries
from closures.discovery.weak_form.scoring import RecoveryCounts, build_known_equations
from closures.discovery.weak_form.support import MHD_QUANTITIES
from closures.io.run import Grid, Run
from closures.physics.reference_equations import mhd as reference_mhd
from closures.simulate.mhd import BrioWu, OrszagTang
from closures.sparse.equation import Score
from closures.sparse.mstls import MSTLS
from closures.sparse.parsimony import Parsimony
from closures.sparse.samples import Samples
from closures.sparse.symmetry import AugmentedRegression
from closures.sparse.terms import Term
from closures.sparse.weak import WeakForm, Windowing

BEST = Method(Windowing(), Parsimony())
PLAIN = Method(Windowing(stride=5, tau_hat=2, longest=1, wrap=False), MSTLS())
PLANE = ("rho", "vx", "vy", "Bx", "By", "pstar", "E")


@cache
def simulate_vortex():
    return OrszagTang(nx=40, dumps=41, t_end=0.6, b0=0.4).run(threads=1)


def stack_arrays(run):
    return {name: np.stack([snapshot[name] for snapshot in run]) for name in MHD_QUANTITIES}


def rebuild_run(run, arrays, **changes):
    kept = {"times": run.times, "grid": run.grid, "units": run.units, "metadata": run.metadata}
    return Run.from_arrays(arrays, **kept | changes)


def discover_equations(*runs, method=BEST, noise=0.0, seed=0):
    fields = FieldSet.from_runs(runs).with_noise(noise, [seed])
    discovery = method.build_discovery(fields.variables)
    first, *others = map(discovery.compute_weak_form, fields.samples)
    return discovery.find_equations(sum(others, first)), build_known_equations(fields.variables)


def assert_ideal(found, known, count, error=0.05):
    assert len(found) == count
    for name, equation in found.items():
        assert equation.terms == pytest.approx(known[name], rel=error), name
        assert equation.trusted


def test_libraries_have_the_sizes_of_the_papers_tables():
    plane = [len(search.library) for search in build_mhd_searches(PLANE, "xy").values()]
    assert plane == [61, 229, 229, 61, 61, 310]
    tube = build_mhd_searches([name for name in PLANE if name != "Bx"], "x")
    assert [len(search.library) for search in tube.values()] == [29, 99, 69, 29, 139]


def test_boosted_rows_from_the_factor_are_those_of_boosted_fields():
    values = np.random.default_rng(0).normal(size=(6, 21, 40))
    lab = dict(zip(("rho", "vx", "vy", "By", "pstar", "E"), values, strict=True))
    search, constants = build_mhd_searches(list(lab), "x")["E"], {"Bx": 0.7, "vz": 0.0, "Bz": 0.0}
    symmetries = build_mhd_symmetries("x", constants, 1.0)
    along_y = replace(symmetries, boosts=symmetries.boosts[2:3])
    augmented = AugmentedRegression(search, along_y)
    terms = [*np.array([*search.nuisance, *search.library])[augmented.allowed], search.target]

    def compute_form(fields, terms):
        return WeakForm.from_layout(
            Windowing(5, 1).build_layout(Samples.from_arrays(fields, 1.0, 1.0), 1), terms
        )

    (derived,) = augmented.build_regressions(compute_form(lab, augmented.sources), [1.5])
    moved = lab | {"vy": lab["vy"] - 1.5, "E": lab["E"] + lab["rho"] * (1.125 - 1.5 * lab["vy"])}
    direct = (compute_form(lab, terms) + compute_form(moved, terms)).factor
    np.testing.assert_allclose(derived.r.T @ derived.r, direct.r.T @ direct.r, atol=1e-8)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_all_six_on_a_small_vortex(noise):
    assert_ideal(*discover_equations(simulate_vortex(), noise=noise), 6)


def test_all_five_on_a_shock_tube_where_the_papers_method_misses_energy():
    tube = BrioWu(p_left=0.8, b0=0.8, gamma=1.8).run(threads=1)
    assert_ideal(*discover_equations(tube, noise=0.01), 5)
    found, known = discover_equations(tube, method=PLAIN, noise=0.01)
    assert [Score.from_terms(found[n].terms, known[n]).exact for n in ("rho", "By", "E")] == [
        1,
        1,
        0,
    ]


def test_the_definition_of_the_energy_is_seen_as_a_dependent_column():
    found, _ = discover_equations(simulate_vortex())
    assert "rho vy^2" in found["E"].details["dependent"]
    assert found["rho_vx"].details["dependent"] == []


def test_units_do_not_matter():
    density, speed = np.float32(1e-24), np.float32(3e7)
    units = {"rho": density, "v": speed, "p": density * speed**2, "B": density**0.5 * speed}
    arrays = {
        name: values * units[name] for name, values in stack_arrays(simulate_vortex()).items()
    }
    assert_ideal(
        *discover_equations(
            rebuild_run(simulate_vortex(), arrays, times=simulate_vortex().times / 3e7), noise=0.02
        ),
        6,
    )


def test_all_eight_in_three_dimensions():
    """The vortex, turned so that its plane lies across all three axes of a cube."""
    # The wave vectors (1, 2, 2) and (2, 1, -2) are orthogonal and of length 3.
    turn = np.array([[1, 2, 2], [2, 1, -2], [-2, 2, -1]]) / 3
    n, arrays = 36, stack_arrays(OrszagTang(nx=36, dumps=25, t_end=0.25).run(threads=1))
    i, j, _ = np.einsum("ab,b...->a...", np.rint(3 * turn).astype(int), np.indices((n,) * 3)) % n
    arrays = {name: values[..., i, j] for name, values in arrays.items()}
    arrays |= {name: np.einsum("ab,ta...->tb...", turn.astype("f4"), arrays[name]) for name in "vB"}
    grid = Grid((n,) * 3, (3 / n,) * 3, (0,) * 3, (True,) * 3)
    run = rebuild_run(simulate_vortex(), arrays, grid=grid, times=np.linspace(0, 0.25, 25))
    # On so coarse a grid the weakest energy terms are worth just the default price, no more.
    method = Method(Windowing(5, [5, 5, 5, 3]), Parsimony(price=0.002))
    assert_ideal(*discover_equations(run, method=method), 8, 0.1)


def test_pooled_tubes_show_bx_as_a_factor():
    tubes = [BrioWu(b0=b0, nx=nx, dumps=81).run(threads=1) for b0, nx in ((0.5, 150), (1.0, 200))]
    found, known = discover_equations(*tubes, noise=0.01)
    assert_ideal(found, known, 5)
    assert Term.of("vy", "Bx", "By", derivative="x") in found["E"].terms


def test_gravity_is_found_although_it_breaks_a_reflection():
    run, arrays = simulate_vortex(), stack_arrays(simulate_vortex())
    # A freely falling box, seen from the ground.
    phase = np.exp(-1j * np.pi * np.outer(run.times**2, np.arange(21)))
    for name, values in arrays.items():
        shift = np.expand_dims(phase, tuple(range(1, values.ndim - 1)))
        arrays[name] = np.fft.irfft(np.fft.rfft(values) * shift)
    arrays["v"][:, 1] += run.times[:, None, None]
    found, known = discover_equations(rebuild_run(run, arrays))
    assert found["rho_vy"].terms == pytest.approx(known["rho_vy"] | {Term.of("rho"): 1}, rel=0.05)
    assert [found[name].details["symmetric"] for name in ("rho_vx", "rho_vy")] == [True, False]


def test_numerical_diffusion_is_fitted_aside_and_not_imitated():
    found, known = discover_equations(OrszagTang(nx=32, dumps=41).run(threads=1))
    assert_ideal(found, known, 6)
    assert all(0 < size < 0.01 for size in found["rho"].details["nuisance"].values())


def test_boosts_do_not_hide_a_wrong_clock():
    found, known = discover_equations(
        rebuild_run(
            simulate_vortex(), stack_arrays(simulate_vortex()), times=1.5 * simulate_vortex().times
        )
    )
    assert found["rho"].terms == pytest.approx(dict.fromkeys(known["rho"], -1 / 1.5), rel=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_trusted_on_shuffled_frames(seed):
    order = np.random.default_rng(seed).permutation(len(simulate_vortex()))
    found, _ = discover_equations(
        rebuild_run(
            simulate_vortex(), {n: v[order] for n, v in stack_arrays(simulate_vortex()).items()}
        )
    )
    assert [equation.trusted for equation in found.values()] == [False] * 6


def test_a_weak_field_gives_the_euler_limit_and_no_field_no_induction():
    fields = FieldSet.from_runs([BrioWu(b0=0.05).run(threads=1)])
    discovery = BEST.build_discovery(fields.variables)
    recovery = RecoveryCounts(discovery, fields.variables)
    recovery.add(discovery.find_equations(discovery.compute_weak_form(fields.samples[0])))
    assert (recovery.counts["E"]["euler"], recovery.counts["E"]["exact"]) == (1, 0)
    assert_ideal(*discover_equations(BrioWu(b0=0.0).run(threads=1)), 3)


def test_the_true_equations_do_not_reach_the_fit(monkeypatch):
    fields = FieldSet.from_runs([BrioWu(nx=128, dumps=51).run(threads=1)])
    monkeypatch.delattr(reference_mhd, "build_true_equations")
    discovery = BEST.build_discovery(fields.variables)
    assert len(discovery.find_equations(discovery.compute_weak_form(fields.samples[0]))) == 5


@pytest.mark.parametrize(
    ("name", "noise", "count"),
    [("athena-orszag-tang", 0, 6), ("athena-orszag-tang", 0.2, 6), ("athena-brio-wu", 0.01, 5)],
)
def test_athena_runs(reference, name, noise, count):
    assert_ideal(*discover_equations(open_run(reference / name), noise=noise), count)


def test_the_papers_method_on_athenas_vortex(reference):
    run = open_run(reference / "athena-orszag-tang")
    assert_ideal(*discover_equations(run, method=PLAIN, noise=0.05), 6)
