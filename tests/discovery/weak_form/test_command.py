import json
from pathlib import Path

import numpy as np
import pytest

from closures.simulate.mhd import BrioWu

SHOCK_TUBE = ("problem=brio_wu", "data.noise=0.01", "hydra.run.dir=run")


def read_document(name, directory="run"):
    return json.loads(Path(directory, f"{name}.json").read_text())


def test_wsindy_reports_five_trusted_equations_and_resumes_without_a_fit(cli, monkeypatch):
    code, output = cli("train", "experiment=wsindy", *SHOCK_TUBE, "data.draws=3")
    assert code == 0, output
    equations = read_document("equations")
    assert list(equations) == ["rho", "rho_vx", "rho_vy", "By", "E"]
    assert equations["By"]["terms"] == pytest.approx({"d_x(vx By)": -1, "d_x(vy)": 0.75}, rel=0.02)
    assert all(entry["trusted"] and entry["lab_residual"] < 0.15 for entry in equations.values())
    assert read_document("metrics")["equations/all_exact_share"] == 1
    assert "Bx = 0.75" in output

    Path("run/equations.json").unlink()
    monkeypatch.delattr("closures.sparse.discovery.Discovery.compute_weak_form")
    assert cli("train", "experiment=wsindy", *SHOCK_TUBE, "data.draws=3")[0] == 0
    assert read_document("equations") == equations


def test_the_papers_method_shows_its_wrong_terms(cli):
    code, output = cli("train", "experiment=wsindy_plain", *SHOCK_TUBE)
    assert code == 0, output
    assert read_document("equations")["E"]["extra"][0] in output.partition("wrong terms")[2]
    assert Path("run/figures/likeness_E.png").exists()


def test_pooled_runs_until_t_max(cli, tmp_path):
    for name, nx in (("a.h5", 128), ("b.h5", 160)):
        BrioWu(nx=nx, dumps=101).simulate(tmp_path / name)
    settings = ("model.windowing.half_widths=10", "model.windowing.stride=5", "data.t_max=0.0705")
    code, output = cli(
        "train", "experiment=wsindy", "data.path=[a.h5,b.h5]", *settings, SHOCK_TUBE[2]
    )
    assert code == 0, output
    assert read_document("equations")["rho"]["rows"] == (22 + 28) * 11
    assert read_document("metrics")["equations/exact"] == 5


def test_plain_arrays_get_a_polynomial_library(cli):
    t, x = np.linspace(0, 3, 60), np.linspace(0, 6, 80)
    np.savez("wave.npz", u=np.exp(np.sin(2 * x - 3 * t[:, None])), t=t, x=x)
    code, output = cli(
        "train", "experiment=wsindy", "data.path=wave.npz", *SHOCK_TUBE[1:], "data.draws=2"
    )
    assert code == 0, output
    assert read_document("equations")["u"]["terms"] == pytest.approx({"d_x(u)": -1.5}, rel=0.01)
    assert output.partition("draws of the noise")[2].split()[5:9] == ["u", "d_x(u)", "yes", "2"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.windowing.half_widths=110", "longer than"),
        ("model.windowing.stride=40", "too few rows"),
        ("model.windowing.stride=0", "stride=0 is not valid"),
        ("model.rule.boosts=4", "model.rule.boosts=4 is not valid"),
        ("model.rule.price=nan", "model.rule.price=nan is not valid"),
        ("model.rule.price=-1", "model.rule.price=-1 is not valid"),
        ("data.draws=1000000", "data.draws=1000000 is not valid"),
        ("model.targets=[q]", "model.targets=[q] is not valid"),
        ("model.left_side=d_tt", "model.left_side=d_tt is not valid"),
        ("data.coordinates=[x]", "data.coordinates=[x] is not valid"),
        ("model.trust.max_drift=0", "model.trust.max_drift=0 is not valid"),
        ("data.noise=-1", "data.noise=-1 is not valid"),
    ],
)
def test_train_rejects_invalid_settings(cli, setting, message):
    code, output = cli("train", "experiment=wsindy", SHOCK_TUBE[0], setting)
    assert code == 1
    assert message in output
