import csv
import json
from pathlib import Path

import numpy as np
import pytest

from closures.io.store.writer import write_store
from tests.particle_runs import make_array_run, make_particle_run, transform_run


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("moments") / "run.h5"
    write_store(make_particle_run(), path)
    return path


@pytest.fixture
def train(cli, store):
    def run(experiment, *overrides, out="out", path=store):
        settings = (f"data.path={path}", f"hydra.run.dir={out}", "data.samples=400")
        code, output = cli("train", f"experiment={experiment}", *settings, *overrides)
        assert code == 0, output
        return output, *(
            json.loads(Path(out, f"{n}.json").read_text()) for n in ("metrics", "equations")
        )

    return run


def test_a_resumed_run_reports_the_equations_of_its_checkpoint(train):
    arguments = ("two_fluid", "data.equations=[momentum_x]", "data.samples=100")
    output, metrics, equations = train(*arguments)
    assert "d_t(n_px) = -1 d_x(n_vx_px)" in output
    assert r"\partial_{x}(n \overline{v_x p_x})" in output
    assert metrics["equations/exact"] == metrics["equations/trusted"] == 1
    Path("out/metrics.json").unlink()
    assert train(*arguments)[2] == equations


def test_snapshots_after_t_max_do_not_affect_the_fit(train, cli, store, tmp_path):
    corrupted = transform_run(
        make_particle_run(), lambda s, name: s[name] * (1 if s.time < 0.41 else 3)
    )
    write_store(corrupted, tmp_path / "corrupted.h5")
    arguments = ("two_fluid_boost", "data.equations=[continuity]", "data.t_max=0.41")
    assert train(*arguments)[2] == train(*arguments, out="b", path=tmp_path / "corrupted.h5")[2]

    code, output = cli("train", "experiment=two_fluid", f"data.path={store}", "data.t_max=0.1")
    assert code == 1
    assert "no 5 evenly spaced snapshots" in output


def test_the_comparison_tabulates_both_methods_over_seeds(train):
    output, metrics, equations = train(
        "two_fluid_compare", "data.equations=[continuity]", "data.repeats=2"
    )
    with Path("out/trials.csv").open() as file:
        trials = list(csv.DictReader(file))
    for label, copies in (("lab", 0), ("boosted", 1)):
        errors = [float(row["error"]) for row in trials if float(row["copies"]) == copies]
        assert len(set(errors)) == 2
        assert metrics[f"{label}/mean_coefficient_error"] == pytest.approx(np.mean(errors))
    statistics = equations["continuity"]["over_seeds"]["d_x(n_vx)"]
    assert f"{statistics['mean']:.4f} ± {statistics['std']:.4f}" in output
    assert {path.stem for path in Path("out/figures").iterdir()} == {"error", "invariance"}


def test_spurious_term_has_the_largest_residual_correlation(train):
    output, metrics, _ = train(
        "two_fluid_spurious", "data.equations=[momentum_z]", "data.repeats=1"
    )
    with Path("out/correlations.csv").open() as file:
        worst = max(csv.DictReader(file), key=lambda row: abs(float(row["lab"])))
    assert f"The spurious term is {worst['term']}." in output
    assert metrics["boosted/spurious_correlation"] == float(worst["boosted"])


def test_a_largest_lorentz_factor_of_one_is_the_lab_frame(train):
    selection = "data.equations=[continuity]"
    train("two_fluid_gamma", selection, "data.repeats=1", "data.vary.gamma_max=[1.0,1.5]")
    with Path("out/trials.csv").open() as file:
        at_rest, moving = (float(row["error"]) for row in csv.DictReader(file))
    lab = train("two_fluid_lab", selection, out="lab")[1]["equations/mean_coefficient_error"]
    assert at_rest == pytest.approx(lab) != moving
    assert Path("out/figures/gamma_continuity.png").exists()


def test_boosts_lower_the_error_of_a_small_sample(train):
    sizes = ("data.vary.samples=[8,64]", "data.vary.rows=[8,512]", "data.repeats=1")
    _, metrics, _ = train("two_fluid_samples", *sizes)
    assert "samples_64/rows_8/absolute_error" not in metrics
    assert metrics["samples_8/rows_512/absolute_error"] < 0.05
    assert metrics["samples_8/rows_8/absolute_error"] > 0.1


def test_error_names_the_missing_moments(cli, tmp_path):
    write_store(make_array_run(range(6), rho=np.ones((6, 8))), tmp_path / "plain.h5")
    code, output = cli("train", "experiment=two_fluid", "data.path=plain.h5")
    assert code == 1
    assert "does not allow continuity" in output
    assert "dump the particles" in output
