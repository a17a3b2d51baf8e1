import pickle
from dataclasses import replace

import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning import Trainer

from closures.cli.hydra_app import CONF
from closures.discovery.two_fluid.report import TwoFluidReporter
from closures.errors import InputError
from closures.io.run import Species
from tests.particle_runs import make_array_run, make_particle_run, transform_run

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

IONS = Species("ions", 2.0, 5.0)
THREE_EQUATIONS = "data.equations=[continuity,momentum_y,energy_xz]"


def instantiate_experiment(run, experiment, *overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", [f"experiment={experiment}", "data.samples=300", *overrides])
    data = instantiate(config.data, _convert_="all", _partial_=True)(path=run)
    return instantiate(config.model, _convert_="all"), data


def discover(run, experiment="two_fluid", *overrides):
    module, data = instantiate_experiment(run, experiment, *overrides)
    Trainer(accelerator="cpu", barebones=True).fit(module, datamodule=data)
    report = TwoFluidReporter()(module, data)
    return report.documents["equations"], report


def compute_mean_error(equations):
    return np.mean([equation["mean_coefficient_error"] for equation in equations.values()])


@pytest.mark.parametrize(
    ("arguments", "error"),
    [((), 1e-3), (((96,), IONS, 24, 6000), 1e-3), (((14, 12, 10), IONS, 9, 10_000), 2e-2)],
    ids=["2D electrons", "1D ions", "3D ions"],
)
def test_all_ten_equations_are_found_exactly(arguments, error):
    run = make_particle_run(*arguments)
    equations, _ = discover(run)
    assert [(e["exact"], e["trusted"], e["boosted"]) for e in equations.values()] == [
        (True,) * 3
    ] * 10
    assert compute_mean_error(equations) < error
    charge_to_mass = run.species.charge / run.species.mass
    assert equations["momentum_z"]["terms"]["n Ez"] == pytest.approx(charge_to_mass, rel=3 * error)


def test_a_constant_field_becomes_a_coefficient_and_a_zero_one_vanishes():
    arguments = ((96,), IONS, 24, 6000)
    selection = "data.equations=[momentum_y]"
    found = discover(make_particle_run(*arguments), "two_fluid", selection)[0]["momentum_y"]
    assert found["constants"] == pytest.approx({"Bx": 0.4})
    assert found["terms"]["n_vz"] == pytest.approx(0.4 * 2 / 5, rel=3e-3)

    found = discover(make_particle_run(*arguments, False), "two_fluid", selection)[0]["momentum_y"]
    assert found["exact"]
    # A boost along x creates a Bz, but no Bx.
    expected = {"d_x(n_vx_py)": -1, "n Ey": 0.4, "n_vx Bz": -0.4}
    assert found["terms"] == pytest.approx(expected, rel=3e-3)


def test_the_shape_correction_removes_most_of_the_force_error():
    force = "data.equations=[momentum_x]"
    corrected, _ = discover(make_particle_run(), "two_fluid", force)
    plain, _ = discover(
        make_particle_run(), "two_fluid", force, "data.window.shape_correction=false"
    )
    assert compute_mean_error(corrected) < compute_mean_error(plain) / 10


def test_boosts_remove_the_bias_that_particle_noise_gives_to_boxes():
    settings = ("data.equations=[continuity]", "data.samples=2000")
    lab, boosted = (
        discover(make_particle_run(particles=1000), experiment, *settings)[0]["continuity"]
        for experiment in ("two_fluid_lab", "two_fluid_boost")
    )
    assert lab["exact"] and boosted["exact"] and boosted["trusted"]
    assert boosted["mean_coefficient_error"] < lab["mean_coefficient_error"] / 2
    assert (lab["rows"], boosted["rows"]) == (2000, 2000)


@pytest.mark.parametrize("experiment", ["two_fluid", "two_fluid_boost"])
@pytest.mark.parametrize("scale", [0.8, 1.25])
def test_scaled_fluxes_are_not_trusted_although_boosts_mask_the_error(experiment, scale):
    run = transform_run(
        make_particle_run(), lambda s, name: s[name] * (scale if "n_v" in name else 1)
    )
    equations, report = discover(run, experiment, THREE_EQUATIONS)
    assert not any(equation["trusted"] for equation in equations.values())
    assert "is not trusted." in report.notes[0]
    assert abs(equations["continuity"]["terms"]["d_x(n_vx)"] + 1) < abs(1 / scale - 1)


def test_the_lab_frame_reports_scaled_fluxes_as_they_are():
    run = transform_run(
        make_particle_run(), lambda s, name: s[name] * (0.8 if "n_v" in name else 1)
    )
    equations, _ = discover(run, "two_fluid", "data.equations=continuity", "data.boost.copies=0")
    assert list(equations["continuity"]["terms"].values()) == pytest.approx([-1.25] * 2, rel=3e-3)


@pytest.mark.parametrize("experiment", ["two_fluid", "two_fluid_boost", "two_fluid_lab"])
def test_shuffled_times_are_not_trusted(experiment):
    run, order = make_particle_run(), np.random.default_rng(0).permutation(12)
    equations, _ = discover(
        transform_run(run, lambda s, name: run[order[s.index]][name]), experiment, THREE_EQUATIONS
    )
    assert [equation["trusted"] for equation in equations.values()] == [False] * 3


def test_species_affects_the_score_but_not_the_fit():
    selection = "data.equations=[momentum_z]"
    right, _ = discover(make_particle_run(), "two_fluid", selection)
    wrong, _ = discover(replace(make_particle_run(), species=IONS), "two_fluid", selection)
    unknown, report = discover(replace(make_particle_run(), species=None), "two_fluid", selection)
    assert right["momentum_z"]["terms"] == wrong["momentum_z"]["terms"]
    assert right["momentum_z"]["terms"] == unknown["momentum_z"]["terms"]
    assert compute_mean_error(wrong) > 1
    assert "nothing is scored" in report.notes[0]


def test_the_runner_up_has_the_pearson_correlation_of_the_rows():
    overrides = ("two_fluid_lab", "data.equations=[continuity]")
    found = discover(make_particle_run(), *overrides)[0]["continuity"]
    _, data = instantiate_experiment(make_particle_run(), *overrides)
    rows = np.concatenate([rows.values for rows in data.dataset.iterate_rows(0)])
    names = [str(term) for term in data.dataset.plan.problems["continuity"].library]
    residual = rows[:, -1] - rows[:, :-1] @ [found["terms"].get(name, 0) for name in names]
    correlations = dict(zip(names[1:], np.corrcoef(residual, rows[:, 1:-1].T)[0, 1:], strict=True))
    best = max(correlations, key=lambda name: abs(correlations[name]))
    assert found["runner_up"] == {"term": best, "correlation": pytest.approx(correlations[best])}


def test_fit_in_a_grid_equals_the_single_fit():
    selection = "data.equations=[continuity]"
    alone = discover(make_particle_run(), "two_fluid_boost", selection, "seed=1")[0]["continuity"]
    first = discover(make_particle_run(), "two_fluid_boost", selection)[0]["continuity"]
    both = discover(
        make_particle_run(),
        "two_fluid_boost",
        selection,
        "data.repeats=2",
        "+data.vary.copies=[0,1]",
    )[0]["continuity"]
    values = [found["terms"]["d_y(n_vy)"] for found in (first, alone)]
    assert both["terms"] == first["terms"] != alone["terms"]
    assert both["over_seeds"]["d_y(n_vy)"] == pytest.approx(
        {"mean": np.mean(values), "std": np.std(values, ddof=1)}
    )


def test_pickled_dataset_gives_the_same_batches_in_any_order():
    overrides = ("two_fluid_boost", THREE_EQUATIONS, "data.samples=1500")
    dataset = instantiate_experiment(make_particle_run(), *overrides)[1].dataset
    expected = [[rows.values for rows in dataset[index].iterate_rows()] for index in (0, 1)]
    restored = pickle.loads(pickle.dumps(dataset))
    for index in (1, 0):
        for rows, values in zip(restored[index].iterate_rows(), expected[index], strict=True):
            assert np.array_equal(rows.values, values)


def test_custom_equation_is_found_in_plain_arrays():
    t, x = np.meshgrid(0.05 * np.arange(40), 0.1 * np.arange(90), indexing="ij")
    # A solution of the inviscid Burgers equation, by iterating along its characteristics.
    u = np.zeros_like(x)
    for _ in range(60):
        u = 0.5 + 0.3 * np.sin(x - u * t)
    run = make_array_run(t[:, 0], (0.1,), (False,), u=u)
    custom = ("data.target='d_t(u)'", "data.blocks=[u,'d_x(u^2)','u^3']")
    equations, report = discover(run, "two_fluid", *custom)
    assert equations["d_t(u)"]["terms"] == pytest.approx({"d_x(u^2)": -0.5}, rel=1e-3)
    assert "lab frame alone" in report.notes[0]


def test_custom_equation_is_boosted_if_it_is_made_of_tensors():
    blocks = "data.blocks=[n,n_vx,n_vy,n_vz,Ex,Ey,Ez,'d_x(n_px)','d_y(n_py)']"
    (energy,) = discover(make_particle_run(), "two_fluid", "data.target='d_t(n_gamma)'", blocks)[
        0
    ].values()
    terms = ["d_x(n_px)", "d_y(n_py)", "n_vx Ex", "n_vy Ey", "n_vz Ez"]
    assert energy["boosted"]
    assert energy["terms"] == pytest.approx(dict.fromkeys(terms, -1), rel=5e-3)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.equations=[heat]"], "equations=heat is not valid"),
        (["data.target=n"], "require each other"),
        (["data.target=n", "data.blocks=[rho]"], "has no rho. Build"),
        (["data.target=n", "data.blocks=['d_z(n)']"], "is 2D"),
        (["data.target=n", "data.blocks=[n]"], "contains the target"),
        (["data.window.cells=6"], "odd number"),
        (["data.boost.gamma_max=0.5"], "gamma_max=0.5 is not valid"),
        (["data.samples=1"], "samples=1 is not valid"),
        (["+data.vary.cells=[3]"], "vary.cells is not a known key"),
        (["+data.vary.rows=[8]"], "below samples"),
        (["+data.window.cell=5"], "window.cell is not a known key"),
        (["data.boost.copies=1e5"], "boost.copies=100000.0 is not valid"),
        (["data.boost.keep_lab=3"], "boost.keep_lab=3 is not valid"),
        (["data.percentile=nan"], "percentile=nan is not valid"),
        (["data.repeats=600", "+data.vary.copies=[0,1]"], "over 1000 fits"),
        (["model.folds=1000"], "folds=1000 is not valid"),
    ],
)
def test_invalid_settings_name_the_key(overrides, message):
    with pytest.raises((InputError, InstantiationException)) as caught:
        discover(make_particle_run(), "two_fluid", *overrides)
    error = caught.value.__cause__ or caught.value
    assert isinstance(error, InputError)
    assert message in str(error)


def test_osiris_grids_give_continuity_and_momentum(reference):
    equations, report = discover(
        reference / "osiris-small-2d-steps", "two_fluid", "data.samples=1000"
    )
    assert list(equations) == ["continuity", "momentum_x", "momentum_y", "momentum_z"]
    assert all(e["exact"] and e["trusted"] and not e["boosted"] for e in equations.values())
    assert equations["continuity"]["mean_coefficient_error"] < 3e-3
    assert compute_mean_error(equations) < 0.012
    assert any("energy_xx" in note and "particles" in note for note in report.notes)


def test_inexact_box_fits_on_a_coarse_grid_are_not_trusted(reference):
    equations, _ = discover(
        reference / "osiris-small-2d-steps", "two_fluid_lab", "data.samples=3375"
    )
    assert equations["continuity"]["exact"]
    assert all(equation["exact"] == equation["trusted"] for equation in equations.values())


def test_custom_equation_is_found_in_unevenly_dumped_mhd(reference):
    custom = ("data.target='d_t(rho)'", "data.blocks=[rho,vx,p,'d_x(rho vx)','d_x(rho)','d_x(vx)']")
    (found,) = discover(reference / "athena-brio-wu", "two_fluid", *custom)[0].values()
    assert found["terms"] == pytest.approx({"d_x(rho vx)": -1}, rel=0.01)


def test_sparse_osiris_dumps_give_continuity_and_no_trusted_momentum(reference):
    equations, report = discover(reference / "osiris-reconnection")
    assert [name for name, equation in equations.items() if equation["trusted"]] == ["continuity"]
    assert equations["continuity"]["mean_coefficient_error"] < 0.02
    assert any("no consecutive steps" in note for note in report.notes)
