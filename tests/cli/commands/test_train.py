import csv
import json
from functools import partial

import numpy as np
import pytest
import torch
import yaml
from numpy.testing import assert_allclose

import closures
from closures.physics.pressure import compute_gyrotropic_pressures
from tests.plasmas import make_synthetic_arrays, read_metrics, read_weights, write_synthetic_store

TRUE_TERMS = {"p_par": {"1": 0.01, "n^2": 0.02, "Bx^2": -0.015}, "p_perp": {"n": 0.012}}


def read_equations(directory):
    return json.loads((directory / "equations.json").read_text())


def test_a_job_writes_results_that_agree_with_predict(train, synthetic_store):
    directory = train("nn_boost")
    for name in ("config.yaml", "report.html", "figures/error_p_par.png", "figures/maps_p_par.png"):
        assert (directory / name).stat().st_size
    assert all(word in train.output for word in ("isothermal", "cgl", "last.ckpt", "report.html"))
    closure, errors = closures.load_closure(directory / "checkpoints/last.ckpt"), []
    for snapshot in list(closures.open_run(synthetic_store))[6:]:
        truth, _ = compute_gyrotropic_pressures(snapshot["P"], snapshot["B"])
        errors.append(abs(closure.predict(snapshot)["p_par"] - truth) / 0.1)
    assert read_metrics(directory)["heldout/mae_p_par"] == pytest.approx(np.mean(errors), rel=1e-5)


def test_boosts_teach_the_network_invariance(train):
    lab, boosted = (
        read_metrics(train(name, directory=name, epochs=40)) for name in ("nn_lab", "nn_boost")
    )
    assert boosted["heldout/boost_change_p_par"] < 0.3 * lab["heldout/boost_change_p_par"]
    assert boosted["heldout/mae_p_par"] < 0.5 * boosted["baseline/isothermal/mae_p_par"]


@pytest.mark.parametrize("experiment", ["nn_boost", "sr_boost"])
def test_weights_follow_from_the_seed_and_the_training_times_alone(train, tmp_path, experiment):
    arrays = make_synthetic_arrays()
    for values in arrays.values():
        values[6:] = 3 * values[:5:-1]
    altered = write_synthetic_store(tmp_path / "altered.h5", arrays)
    few = "data.points=40"
    first = read_weights(train(experiment, few))
    assert torch.equal(
        first, read_weights(train(experiment, few, path=altered, directory="altered"))
    )
    assert not torch.equal(first, read_weights(train(experiment, few, "seed=1", directory="other")))


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["model.closure.blocks=[n,vx,vy,vz,Ex,Ey,Ez,Bx,By,Bz]"],
        ["model.selection=null", "model.layer.threshold=0.01"],
        ["model.optimizer={_target_:pysindy.STLSQ,threshold:0.003,alpha:0}"],
    ],
)
def test_sparse_regression_finds_the_true_formulas(train, overrides):
    found = read_equations(train("sr_boost", "data.target=both", *overrides))
    for name, terms in TRUE_TERMS.items():
        assert found[name]["terms"] == pytest.approx(terms, rel=1e-4)
    assert "p_perp = 0.012 n\n" in train.output
    assert r"p_\perp = 0.012 \,n" in train.output


def test_baselines_take_their_reference_values_from_the_data(train, synthetic_store):
    first, later = closures.open_run(synthetic_store)[0], closures.open_run(synthetic_store)[7]
    strength = [np.linalg.norm(snapshot["B"], axis=0) for snapshot in (first, later)]
    N, H = later["n"] / first["n"].mean(), strength[1] / strength[0].mean()
    predicted = closures.load_closure(train("cgl")).predict(later)
    p0 = np.trace(first["P"]).mean() / 3
    assert_allclose([predicted["p_par"], predicted["p_perp"]], [p0 * N**3 / H**2, p0 * N * H], 1e-4)


def test_the_fraction_outside_the_training_range(train, tmp_path):
    arrays = make_synthetic_arrays()
    for values in arrays.values():
        values[6:] = values[5]
    arrays["n"][6:, :5] = 10
    directory = train("cgl", path=write_synthetic_store(tmp_path / "dense.h5", arrays))
    assert read_metrics(directory)["heldout/outside_training_range"] == pytest.approx(0.25)


def test_the_papers_recipe_is_one_choice(cli, train):
    _, shown = cli("train", "experiment=nn_boost", "recipe=paper", "--cfg", "job")
    for line in (
        "max_epochs: 2000",
        "validation_fraction: 0",
        "batch_size: 10",
        "learning_rate: 0.001",
        "redraw: false",
    ):
        assert line in shown
    assert read_metrics(train("nn_boost", "recipe=paper"))["heldout/mae_p_par"] < 1


@pytest.mark.parametrize("shape", [(40,), (8, 6, 5)])
def test_other_dimensions_with_vacuum_and_nulls(train, tmp_path, shape):
    arrays = make_synthetic_arrays(shape)
    for name in "nvP":
        arrays[name][..., 0] = 0
    arrays["B"][..., 1] = 0
    metrics = read_metrics(
        train("nn_boost", path=write_synthetic_store(tmp_path / "holes.h5", arrays))
    )
    assert None not in metrics.values()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.path=/no/such/run", "/no/such/run does not exist"),
        ("data.tmax=3", "data.tmax is not a"),
        ("experiment=nn_bost", "nn_boost"),
        ("data.t_max=-5", "nothing to train on"),
        ("data.t_max=400", "nothing to test on"),
        ("data.t_max=soon", "data.t_max=soon is not valid"),
        ("data.target=p", "data.target=p is not valid"),
        ("data.p0=0", "data.p0=0 is not valid"),
        ("data.species=ions", "no species 'ions'"),
        ("seed=-1", "seed=-1 is not valid"),
        ("trainer.max_epochs=0", "trainer.max_epochs=0 is not valid"),
        ("model.learning_rate=1e30", "model.learning_rate=1e+30 made the fit diverge"),
        ("model.learning_rate=nan", "model.learning_rate=nan is not valid"),
        ("model.closure.members=100000", "model.closure.members=100000 is not valid"),
        ("model.closure.hidden=[25,true]", "model.closure.hidden=True is not valid"),
        ("data.batch_size=1000000000", "data.batch_size=1000000000 is not valid"),
        ("data.boost=3", "data.boost=3 is not valid"),
        ("data.boost.copies=1000000", "data.boost.copies=1000000 is not valid"),
        ("data.points=0.5", "data.points=0.5 is not valid"),
        ("data.reference.p=-1", "data.reference.p=-1 is not valid"),
        ("+data.boost.sise=0.1", "data.boost.sise is not a"),
        ("+data.tmax=3", "data.tmax is not"),
        ("+model.rate=3", "model.rate is not a"),
        ("report.map_time=late", "report.map_time=late is not valid"),
        ("trainer.devices=0", "trainer.devices=0 is not valid"),
        ("trainer.max_epochs=null", "trainer.max_epochs and max_steps"),
        ("+trainer.max_epoch=3", "trainer.max_epoch is not a"),
        ("+trainer.precision=7", "trainer is not valid"),
    ],
)
def test_bad_settings_get_a_short_error(cli, synthetic_store, override, message):
    path = [] if override.startswith("data.path") else [f"data.path={synthetic_store}"]
    code, output = cli("train", *path, override)
    assert code == 1
    assert message in output
    assert len(output.splitlines()) == 1


def test_bad_data_gets_a_short_error(cli, tmp_path):
    arrays = make_synthetic_arrays()
    arrays["v"][2, 1, 3, 4] = np.nan
    code, output = cli("train", f"data.path={write_synthetic_store(tmp_path / 'nan.h5', arrays)}")
    assert code == 1
    assert "nan.h5: v has 1 NaN or infinite values at t = 100 (snapshot 2)" in output
    assert "[3, 4]" in output
    del arrays["E"]
    code, output = cli("train", f"data.path={write_synthetic_store(tmp_path / 'no_e.h5', arrays)}")
    assert code == 1
    assert "no_e.h5 lacks E" in output


def test_results_are_kept_unless_overwriting_is_asked_for(cli, train, tmp_path):
    path = write_synthetic_store(tmp_path / "synthetic.h5")
    directory = train("sr_lab", path=path)
    before = read_metrics(directory)
    train("sr_lab", path=path)
    assert "already finished" in train.output
    write_synthetic_store(path, make_synthetic_arrays(seed=1))
    for experiment in ("cgl", "sr_lab"):
        code, output = cli(
            "train", f"experiment={experiment}", f"data.path={path}", "hydra.run.dir=run"
        )
        assert (code, "overwrite=true" in output) == (1, True)
    assert read_metrics(directory) == before
    train("cgl", "overwrite=true", path=path)
    assert read_metrics(directory) != before
    assert not (directory / "equations.json").exists()


def test_a_directory_with_the_users_own_files_is_not_changed(cli, synthetic_store, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert cli("train", "experiment=cgl", f"data.path={synthetic_store}", "hydra.run.dir=.")[0] == 1
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_reconnection_benchmark(train, reference):
    data = reference / "osiris-reconnection"
    sparse = train("sr_boost", path=data)
    metrics = read_metrics(sparse)
    baselines = [metrics[f"baseline/{name}/mae_p_par"] for name in ("isothermal", "le", "cgl")]
    assert_allclose(baselines, [0.152, 0.134, 0.102], rtol=0.01)
    assert metrics["heldout/mae_p_par"] < baselines[2]
    assert not any("v" in term for term in read_equations(sparse)["p_par"]["terms"])
    neural = closures.command("train", f"data.path={data}", "hydra.run.dir=neural")
    assert neural.metrics["heldout/mae_p_par"] <= 0.060


def test_commands_run_from_python(synthetic_store, tmp_path):
    where = (f"data.path={synthetic_store}", f"hydra.run.dir={tmp_path}")
    with pytest.raises(closures.InputError, match="nothing to test on"):
        closures.command("train", "experiment=sr_lab", "data.t_max=999", *where)
    result = closures.command("train", "experiment=sr_lab", *where)
    assert (result.metrics, result.output_directory) == (read_metrics(tmp_path), tmp_path)
    assert read_equations(tmp_path)["p_par"]["terms"] == pytest.approx(
        TRUE_TERMS["p_par"], rel=1e-4
    )


@pytest.mark.parametrize(("rate", "status"), [(0.01, 0), (1e30, 1)])
def test_the_thread_count_is_restored_however_the_fit_ends(
    cli, synthetic_store, request, rate, status
):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    keys = ["trainer.max_epochs=2", "data.batches_per_epoch=8", f"model.learning_rate={rate}"]
    code, _ = cli("train", f"data.path={synthetic_store}", *keys)
    assert (code, torch.get_num_threads()) == (status, 3)


def test_a_fit_logs_curves_and_keeps_its_best_checkpoint(train):
    directory = train("invariant", "model.schedule=constant", "model.learning_rate=0.2", epochs=8)
    with (directory / "logs/version_0/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    curves = {
        name: [float(row[name]) for row in rows if row[name] and row["epoch"]]
        for name in ("train/loss", "val/loss", "train/lr")
    }
    assert [len(curve) for curve in curves.values()] == [8, 8, 8]
    best = torch.load(directory / "checkpoints/best.ckpt", weights_only=True)
    assert best["epoch"] == np.argmin(curves["val/loss"])
    assert best["closures"]["finished"]
    assert read_metrics(directory)["val/loss"] == pytest.approx(curves["val/loss"][-1])


def test_max_steps_and_early_stopping_end_a_job(train):
    steps = train("nn_lab", "trainer.max_steps=5", directory="steps")
    stopping = ("callbacks=early_stopping", "+callbacks.early_stopping.min_delta=1000")
    stopped = train("nn_lab", *stopping, directory="stopped", epochs=50)
    for directory, step_count in ((steps, 5), (stopped, 48)):
        checkpoint = torch.load(directory / "checkpoints/last.ckpt", weights_only=True)
        assert (checkpoint["global_step"], checkpoint["closures"]["finished"]) == (step_count, True)
    # As after a kill between the fit and the report.
    weights = read_weights(stopped)
    (stopped / "metrics.json").unlink()
    train("nn_lab", *stopping, directory="stopped", epochs=50)
    assert torch.equal(read_weights(stopped), weights)
    assert "val/loss" in read_metrics(stopped)


def test_logged_hyperparameters_describe_the_data_in_use(train, tmp_path):
    directory = train("cgl", path=write_synthetic_store(tmp_path / "ions.h5", mass=25.0))
    logged = yaml.safe_load((directory / "logs/version_0/hparams.yaml").read_text())
    assert "problem" not in logged
    assert [logged["run"][key] for key in ("mass", "t_max", "shape")] == [25, 250, [20, 16]]
    assert "t_max = 250; upstream n = " in train.output


def test_a_short_run_trains_without_validation(train, tmp_path):
    arrays = {name: values[:3] for name, values in make_synthetic_arrays().items()}
    directory = train("nonlocal", path=write_synthetic_store(tmp_path / "a.h5", arrays, [5, 6, 7]))
    assert "t_max = 6;" in train.output
    assert "warn" not in train.output.lower()
    assert [file.name for file in (directory / "checkpoints").iterdir()] == ["last.ckpt"]


def test_flags_are_read_as_people_type_them(train):
    fixed, typed = (
        read_weights(train("nn_boost", f"data.boost.redraw={x}", directory=x))
        for x in ("false", "no")
    )
    assert torch.equal(fixed, typed)
