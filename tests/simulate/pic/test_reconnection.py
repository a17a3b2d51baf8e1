import numpy as np
import pytest
from omegaconf import OmegaConf

from closures import InputError, open_run
from closures.cli.hydra_app import CONF
from closures.io.operations.resample import compute_block_mean
from closures.physics.moments import MOMENTS, compute_fluid_state
from closures.physics.reconnection import compute_reconnected_fraction
from closures.simulate.pic.reconnection import Reconnection
from tests.simulate.pic.plasmas import make_tiny_problem


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("pic") / "tiny.h5"
    make_tiny_problem().simulate(path)
    return path


def load_preset(name):
    config = OmegaConf.load(CONF / "problem/reconnection.yaml")
    values = OmegaConf.to_container(
        OmegaConf.merge(config, OmegaConf.load(CONF / f"preset/{name}.yaml"))
    )
    del values["_target_"]
    return Reconnection(**values)


@pytest.mark.parametrize("name", ["demo", "reference", "paper"])
def test_presets_dump_the_papers_box_at_its_training_times(name):
    problem = load_preset(name)
    times = np.array(problem.output.dump_steps) * problem.dt
    assert (problem.lx, problem.ly) == (48, 64)
    assert times[[15, 25, 45, 60]] == pytest.approx([150, 250, 450, 600])


def test_the_demo_preset_is_the_default():
    assert load_preset("demo") == Reconnection()


def test_the_paper_preset_has_the_windows_of_appendix_c():
    steps = load_preset("paper").output.window_steps
    assert (steps[0], steps[30], steps[-1] + 1, len(steps)) == (3500, 4330, 6020, 120)


def test_the_store_holds_dumps_and_windows(store):
    dumps, windows = open_run(store, species="positrons"), open_run(store, series="windows")
    assert dumps.times.tolist() == [0, 1, 2, 3, 4, 5, 6]
    assert dumps.grid.shape == (12, 24)
    assert dumps.grid.origin == (-2.75, -5.75)
    assert set(dumps.quantities) == {"n", "v", "P", "q", "E", "B", "energy"}
    assert set(windows.quantities) == {*MOMENTS, "E", "B"}
    assert windows.steps.tolist() == [16, 17, 18, 19, 36, 37, 38, 39]
    assert (windows.metadata["dt"], windows.metadata["particle_shape"]) == (0.125, 2)
    assert [path.name for path in store.parent.iterdir()] == ["tiny.h5"]


def test_a_dump_is_the_block_mean_of_the_full_grid(store):
    dump, full = open_run(store)[2], open_run(store, series="windows")[0]
    fine = compute_fluid_state(full) | {"B": full["B"]}
    for name in ("n", "P", "B"):
        assert dump[name] == pytest.approx(compute_block_mean(fine[name], (2, 2)), abs=1e-6)
    assert dump["n"] * dump["v"][2] == pytest.approx(
        compute_block_mean(full["n_vz"], (2, 2)), abs=1e-6
    )


@pytest.mark.parametrize(("b_guide", "mass_ratio"), [(0.2, 1), (0, 1), (0.5, 25)])
def test_the_sheets_start_force_free_and_carry_curl_b(tmp_path, b_guide, mass_ratio):
    changes = {"b_guide": b_guide, "mass_ratio": mass_ratio, "delta_b": 0.05, "block": 1}
    problem = make_tiny_problem(
        ny=96, dt=0.1, t_end=0.1, dump_every=0.1, particles_per_cell=200, **changes
    )
    problem.simulate(tmp_path / "run.h5")
    electrons, ions = (open_run(tmp_path / "run.h5", species=s.name)[0] for s in problem.species)
    B, current = electrons["B"], ions["v"] - electrons["v"]
    dx, dy = (np.gradient(B, h, axis=axis) for axis, h in enumerate(problem.grid.spacing, 1))
    curl = np.array([dy[2], -dx[2], dx[1] - dy[0]])
    inner = np.s_[:, 1:-1, 8:-8]
    assert np.abs((current - curl)[inner].mean(1)).max() < 0.015
    assert np.abs((current - curl)[inner].mean(2)).max() < 0.006
    assert np.hypot(B[0], B[2]) == pytest.approx(np.hypot(0.5, b_guide), rel=5e-3)
    assert np.abs((electrons["v"] + mass_ratio * ions["v"]).mean(1)).max() < 0.03
    for snapshot in (electrons, ions):
        # Relativity and the particle count take about 3% off n T.
        gamma = 1 / np.sqrt(1 - (snapshot["v"] ** 2).sum(0))
        assert (gamma * snapshot["P"][1, 1]).mean() == pytest.approx(0.0125, rel=0.04)


# Linear shapes alias more of the particles' noise.
@pytest.mark.parametrize(("order", "tolerance"), [(1, 3e-3), (2, 1e-3)])
def test_windows_obey_the_momentum_equation(tmp_path, order, tolerance):
    """Weak form, with the leapfrog's time stencil and the flux that the particle shape adds."""
    window = {"t_end": 12, "window_times": [6], "window_steps": 41}
    problem = make_tiny_problem(shape_order=order, particles_per_cell=64, delta_b=0.1, **window)
    problem.simulate(tmp_path / "run.h5")
    run = open_run(tmp_path / "run.h5", series="windows")
    data = {name: np.array([s[name] for s in run], float) for name in run.quantities}
    k = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n, 0.25) for n in (24, 48)), indexing="ij")
    bump = np.hanning(39) ** 2

    def project(values, stencil=(0.25, 0.5, 0.25)):
        timed = np.tensordot(np.convolve(bump, stencil), values, 1)
        return np.fft.fft2(timed) * np.exp(-(k[0] ** 2 + k[1] ** 2))

    def project_product(moment, field):
        gradient = [np.fft.ifft2(1j * ki * np.fft.fft2(field)).real for ki in k]
        flux = sum(1j * ki * project(moment * g) for ki, g in zip(k, gradient, strict=True))
        return project(moment * field) + (order + 1) / 12 * 0.25**2 * flux

    E, B = data["E"], data["B"]
    terms = [
        1j * k[0] * project(data["n_vx_py"]) + 1j * k[1] * project(data["n_vy_py"]),
        project_product(data["n"], E[:, 1]),
        project_product(data["n_vz"], B[:, 0]),
        -project_product(data["n_vx"], B[:, 2]),
    ]
    rate = project(data["n_py"], (-4, 0, 4))
    fitted = np.linalg.lstsq(np.reshape(terms, (4, -1)).T, -rate.ravel())[0].real
    assert fitted == pytest.approx(1, abs=tolerance)


def test_numerical_heating_is_reported(tmp_path):
    coarse = make_tiny_problem(nx=4, ny=8, dt=0.5, t_end=200, particles_per_cell=2, shape_order=1)
    with pytest.warns(UserWarning, match="numerical heating"):
        coarse.simulate(tmp_path / "run.h5")


def test_the_stated_disk_covers_the_store(store):
    assert store.stat().st_size < make_tiny_problem().cost().disk_bytes < 5 * store.stat().st_size


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dt": 0.177}, "CFL limit of 0.1754"),
        ({"block": 5}, "block=5 .* does not divide"),
        ({"sheet_width": 0.2}, "sheet_width=0.2 .* to carry the current"),
        ({"shape_order": 3}, "shape_order=3"),
        ({"nx": 24.5}, "nx=24.5 .* integer"),
        ({"lx": 1e-300}, "lx=1e-300"),
        ({"beta": float("nan")}, "beta=nan"),
        ({"t_end": 1e5, "dt": 1e-5}, "steps of"),
        ({"dump_every": 7}, "only t = 0"),
        ({"smooth_current": "maybe"}, "smooth_current=maybe"),
        ({"window_times": 3}, "window_times=3"),
        ({"window_species": "electrons"}, "window_species=electrons"),
        ({"seed": True}, "seed=True"),
        ({"nx": 10**7}, "nx=10000000"),
        ({"guide": 1}, "guide is not a known key"),
        ({"window_species": ["ions"]}, "electrons, positrons"),
    ],
)
def test_invalid_parameters_are_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        make_tiny_problem(**changes)


def test_early_reconnection_follows_osiris(reference, tmp_path):
    coarse = {"nx": 120, "ny": 160, "block": 2, "dt": 0.25, "particles_per_cell": 16}
    Reconnection(t_end=150, **coarse).simulate(tmp_path / "run.h5")
    builtin, osiris = open_run(tmp_path / "run.h5"), open_run(reference / "osiris-reconnection")
    assert builtin.grid.origin == pytest.approx(osiris.grid.origin, abs=1e-5)
    assert np.abs(builtin[0]["B"] - osiris[0]["B"]).max() < 0.01
    fractions = [
        compute_reconnected_fraction(r[15]["B"], r[0]["B"], r.spacing) for r in (builtin, osiris)
    ]
    assert fractions[0] == pytest.approx(fractions[1], abs=0.04)
    pressures = [np.trace(run[15]["P"]).mean() for run in (builtin, osiris)]
    assert pressures[0] == pytest.approx(pressures[1], rel=0.1)
