from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import closures
from closures.data.reference import ReferenceOverrides
from closures.errors import InputError
from closures.io.operations.rescale import rescale_density
from closures.models.analytic import CGL, Isothermal
from closures.rollout import runner
from closures.rollout.closure_adapter import ClosureLaw
from closures.rollout.config import RolloutConfig
from closures.rollout.rollout import Rollout
from closures.rollout.runner import run_rollouts
from closures.simulate.fluid import differences, ten_moments
from tests.plasmas import make_synthetic_fields
from tests.rollout.runs import (
    make_force_free_state,
    make_perturbed_run,
    make_static_run,
    write_electron_ion_store,
)


def compute_metrics(run, closure=(), t_start=None, t_end=None, **solver):
    config = RolloutConfig(t_start, t_end, solver, baselines=False)
    result = run_rollouts(run, closure, config)["model"]
    assert not result.divergence
    return result.compute_metrics(p0=0.1)


def compute_relative_errors(run, closure, **solver):
    metrics = compute_metrics(run, closure, **solver)
    return np.array([x for name, x in metrics.items() if name.startswith("relative_error")])


@pytest.mark.parametrize(
    ("experiment", "moments"), [("cgl", 5), ("nonlocal", 5), ("nonlocal", 10), (None, 10)]
)
def test_errors_do_not_depend_on_the_unit_of_density(trained, experiment, moments):
    closure = closures.load_closure(trained(experiment)) if experiment else ()
    run = make_perturbed_run(times=(0, 5, 12))
    expected = compute_relative_errors(run, closure, moments=moments)
    assert expected.min() > 0.01
    for density in (1e-3, 10 ** np.random.default_rng(moments).uniform(-3, 3), 1e3):
        found = compute_relative_errors(rescale_density(run, density), closure, moments=moments)
        assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("moments", [5, 10])
def test_errors_are_similar_in_a_plasma_25_times_colder(moments):
    # Only the speed of light breaks this similarity.
    warm, cold = (
        compute_relative_errors(make_perturbed_run(1, speed, (0, 8, 16)), CGL(), moments=moments)
        for speed in (1.0, 0.2)
    )
    assert_allclose(cold, warm, rtol=0.03)


@pytest.mark.parametrize(
    ("times", "density", "expected"),
    [((0, 240, 480), 1.0, 240), ((0, 240, 480), 100.0, 2400), ((0, 100, 200), 1.0, 0)],
)
def test_another_run_starts_near_the_t_max_of_the_fit(trained, times, density, expected):
    closure = closures.load_closure(trained("cgl"))
    run = rescale_density(make_perturbed_run(times=times), density)
    assert Rollout(run, closure, RolloutConfig()).compared_run.times[0] == expected


def test_explicit_settings_keep_the_units_of_the_run():
    run = rescale_density(make_perturbed_run(), 4.0)
    settings = Rollout(run, CGL(), RolloutConfig(solver={"spacing": 0.8, "refresh": None})).settings
    assert settings.spacing == 0.8
    assert settings.refresh == pytest.approx(2 * 2 * 0.29**0.5 / 0.4, rel=1e-3)


def test_closure_is_bound_to_the_run_and_left_unchanged(trained):
    closure = closures.load_closure(trained("isothermal"))
    trained_state, run = closure.reference, make_static_run(make_force_free_state(temperature=0.03))
    assert compute_metrics(run, closure)["thermal_energy"] == pytest.approx(0.045, rel=1e-4)
    assert closure.reference == trained_state
    config = RolloutConfig(reference=ReferenceOverrides(p=0.02), baselines=False)
    series = run_rollouts(run.select_quantities("nvEB"), closure, config)["model"].series
    assert series["thermal"][-1] == pytest.approx(0.03, rel=1e-4)


def test_cached_baselines_follow_the_data_and_the_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(runner, "open_process_pool", ThreadPoolExecutor)
    monkeypatch.setattr(runner, "BASELINES", (Isothermal,))

    def count_entries(run, closure=None, **config):
        results = run_rollouts(run, closure or CGL(), RolloutConfig(**config))
        assert results["isothermal"].series["time"] == results["model"].series["time"]
        return len(list(tmp_path.glob("closures/rollout-isothermal-*.json")))

    run = make_perturbed_run(times=(0, 1, 2))
    assert count_entries(run) == 1
    assert count_entries(run, Isothermal(), solver={"moments": 10, "refresh": 9.0}) == 1
    assert count_entries(run.select([0, 1])) == 2
    assert count_entries(run, t_end=1) == 2
    assert count_entries(run, solver={"viscosity": 0.1}) == 3
    assert count_entries(run, reference={"p": 0.02}) == 4
    changed = replace(run, read=lambda x, name: run[x.index][name] * (1 + 0.01 * (x.index == 2)))
    assert count_entries(changed) == 5


def test_output_never_replaces_the_run(tmp_path):
    closures.write_store(make_perturbed_run(), tmp_path / "pic.h5")
    with pytest.raises(InputError, match="input"):
        run_rollouts(
            closures.open_run(tmp_path / "pic.h5"), CGL(), out=tmp_path / "pic.h5", overwrite=True
        )


@pytest.mark.parametrize(("moments", "expected"), [(5, "cgl"), (10, None)])
def test_single_fitted_closure_serves_the_species_of_its_mass(trained, tmp_path, moments, expected):
    run = closures.open_run(write_electron_ion_store(tmp_path / "pic.h5"), species="ions")
    closure, config = (
        closures.load_closure(trained("nonlocal")),
        RolloutConfig(solver={"moments": moments}),
    )
    bound = Rollout(run, closure, config).closures
    assert [x and x.name for x in bound] == ["nonlocal", expected]
    assert bound[0].reference.p == pytest.approx(0.01)
    closure.calibration.parameter_low = [0.1, 0.4, 25, 25]
    closure.calibration.parameter_high = [0.1, 0.4, 25, 25]
    bound = Rollout(run, closure, config).closures
    assert [x and x.name for x in bound] == [expected, "nonlocal"]
    assert bound[1].reference.p == pytest.approx(0.03)
    with pytest.raises(InputError, match="3 closures were given for 2 species"):
        Rollout(run, [closure] * 3, config)


@pytest.mark.parametrize(
    "experiment",
    [("nn_lab", "data.target=both"), ("nonlocal",), ("nonlocal", "data.target=tensor")],
)
def test_positrons_are_the_mirror_image_of_electrons(trained, experiment):
    closure = closures.load_closure(trained(*experiment))
    electrons = make_synthetic_fields(np.random.default_rng(0), (9, 7))
    expected = np.stack([closure.predict(electrons, (1, 1))[k] for k in ("p_par", "p_perp")])
    # Mirror x, where v and E are polar and B is axial; then reverse both fields.
    signs = {"n": 1, "v": [-1, 1, 1], "E": [1, -1, -1], "B": [-1, 1, 1]}
    image = {k: torch.tensor((electrons[k].T * sign).T).flip(-2) for k, sign in signs.items()}
    law = ClosureLaw(closure.with_reference(replace(closure.reference, charge=1.0)), (1, 1))
    with torch.no_grad():
        assert_allclose(law(image, True).flip(-2), expected, rtol=1e-4)


def test_reconnection_benchmark_with_five_moments(reference):
    run = closures.open_run(reference / "osiris-reconnection")
    results = run_rollouts(run, CGL(), RolloutConfig(250, 400, baselines=False))
    simulation, model = (results[name].compute_metrics(0.1) for name in ("simulation", "model"))
    assert simulation["reconnected"] == pytest.approx(0.47, abs=0.02)
    assert model["reconnected"] == pytest.approx(0.47, abs=0.05)
    assert model["mae_n"] < 0.11


def test_electron_ion_benchmark_with_ten_moments(reference):
    run = closures.open_run(reference / "osiris-electron-ion")
    metrics = compute_metrics(run, t_start=400, t_end=600, moments=10)
    assert metrics["reconnected"] == pytest.approx(0.41, abs=0.03)
    assert metrics["mae_n"] < 0.07
    assert metrics["energy_error"] < 0.005


def test_thin_initial_sheet_does_not_open_a_vacuum(reference, tmp_path):
    run = closures.open_run(reference / "osiris-reconnection")
    run_rollouts(run, Isothermal(), RolloutConfig(0, 250, baselines=False), out=tmp_path / "out.h5")
    assert min(snapshot["n"].min() for snapshot in closures.open_run(tmp_path / "out.h5")) > 0.1


@pytest.mark.parametrize("moments", [5, 10])
def test_every_tensor_is_created_on_the_device_of_the_solver(monkeypatch, moments):
    """A tensor that is created without a device lands on `meta`, and cannot be combined."""
    for module in (differences, ten_moments):
        monkeypatch.setattr(module, "can_use_kernels", lambda _: False)
    heat_flux = {"hammett_perkins": 1.0}
    config = RolloutConfig(
        solver={"moments": moments, "relaxation_rate": 1, "heat_flux": heat_flux}
    )
    rollout = Rollout(make_perturbed_run(times=(0, 1)), CGL(), config)
    rollout.state.P[3:4, :, :5] *= -1
    with torch.device("meta"):
        result = rollout.execute()
    assert result.series["time"] == [0, 1]
    assert moments == 5 or result.limiter_fractions["eigenvalue_floor"] > 0
