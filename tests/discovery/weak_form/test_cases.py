"""Inputs with known equations, as users bring them, through the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

from closures import open_run
from closures.sparse.equation import Equation
from closures.training.checkpoint import RECORD_KEY, read_checkpoint

PERIODIC = "data.periodic=[true]"
MHD = ("data.units=mhd", "data.gamma=1.6666667")


@pytest.fixture
def discover(cli, reference, monkeypatch):
    """Return a function that gives equations.json of a case. It keeps the terminal's output."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda self, file, **_: None)

    def run(path, *overrides, experiment="wsindy"):
        path = reference / "discovery-cases" / path
        arguments = (f"experiment={experiment}", f"data.path={path}", *overrides)
        code, output = cli("train", *arguments, "hydra.run.dir=run", "overwrite=true")
        assert code == 0, output
        run.output = " ".join(output.split())
        return json.loads(Path("run/equations.json").read_text())

    return run


def assert_trusted(entry, expected, tolerance=2e-3):
    assert entry["terms"] == pytest.approx(expected, rel=tolerance)
    assert entry["trusted"], entry["reason"]
    assert all(low <= entry["terms"][t] <= high for t, (low, high) in entry["intervals"].items())


def read_draws(name):
    record = read_checkpoint(Path("run/checkpoints/last.ckpt"))[RECORD_KEY]
    return [Equation.from_record(draw[name]) for draw in record["draws"]]


def test_resistivity_is_a_term_of_the_induction_equation(discover):
    found = discover("resistive_mhd/run.npz", *MHD, PERIODIC)
    assert_trusted(found["By"], {"d_x(vy)": 0.75, "d_x(vx By)": -1, "d_xx(By)": 0.1})
    assert (found["By"]["nuisance"], found["By"]["exact"]) == ({}, False)
    assert not found["E"]["trusted"]
    assert all(found[n]["exact"] and found[n]["trusted"] for n in ("rho", "rho_vx", "rho_vy"))


@pytest.mark.parametrize("experiment", ["wsindy", "wsindy_plain"])
@pytest.mark.parametrize(
    "case",
    [
        ("outside_library/kpz.npz", PERIODIC),
        ("outside_library/forced_burgers.npz", PERIODIC),
        ("outside_library/variable_speed.npz", PERIODIC),
        ("black_scholes/price.npz",),
        ("second_order_time/run.npz", PERIODIC, "data.noise=0.01"),
    ],
    ids=lambda case: case[0],
)
def test_equation_outside_the_library_is_not_trusted(discover, case, experiment):
    entry = discover(*case, experiment=experiment)["u"]
    assert not entry["trusted"]
    assert f"u is not trusted. {entry['reason']}" in discover.output


@pytest.mark.parametrize(("noise", "min_exact_count"), [(0.01, 12), (0.05, 6)])
def test_noise_adds_no_trusted_terms_to_consolidation(discover, noise, min_exact_count):
    discover("consolidation_noise/run.npz", f"data.noise={noise}", "data.draws=12")
    exact = [e for e in read_draws("u") if list(map(str, e.terms)) == ["d_xx(u)"]]
    assert [e for e in read_draws("u") if e.trusted and e not in exact] == []
    assert len(exact) >= min_exact_count
    assert [c for e in exact for c in e.terms.values()] == pytest.approx(
        [0.3] * len(exact), rel=0.1
    )


@pytest.mark.parametrize("noise", [0.05, 0.1])
def test_noisy_advection_diffusion(discover, noise):
    found = discover(
        "advection_diffusion_noise/run.npz", "data.axes=[t,x,y]", f"data.noise={noise}"
    )
    expected = {"d_x(u)": 0.25, "d_y(u)": 0.5, "d_xx(u)": 0.5, "d_yy(u)": 0.5}
    assert_trusted(found["u"], expected, 0.05)


def test_static_coefficient_is_a_factor(discover):
    found = discover("static_coefficient/run.npz", PERIODIC)
    assert list(found) == ["u", "v"]
    assert_trusted(found["u"], {"d_xx(v)": -0.5, "v V": 1})
    assert_trusted(found["v"], {"d_xx(u)": 0.5, "u V": -1})


def test_prescribed_input_is_not_trusted_and_can_be_left_out(discover):
    found = discover("prescribed_velocity/run.npz", PERIODIC)
    assert_trusted(found["c"], {"d_x(c w)": -1})
    assert not found["w"]["trusted"]
    assert list(discover("prescribed_velocity/run.npz", PERIODIC, "model.targets=[c]")) == ["c"]


def test_coordinates_as_factors_give_black_scholes(discover):
    """u_t = 0.01 u - 0.01 x u_x - 0.045 x^2 u_xx, in conservative form."""
    found = discover("black_scholes/price.npz", "data.coordinates=[x]")
    assert_trusted(found["u"], {"u": -0.07, "d_x(u x)": 0.17, "d_xx(u x^2)": -0.045}, 0.01)


def test_weak_term_in_clean_data_is_kept(discover):
    found = discover("black_scholes/log_price.npz")
    assert_trusted(found["u"], {"u": 0.01, "d_x(u)": 0.035, "d_xx(u)": -0.045})


@pytest.mark.parametrize("offset", ["0", "300", "1e5"])
def test_offset_changes_nothing(discover, offset):
    found = discover(f"heat_offset/offset_{offset}.npz", "data.axes=[t,x,y]")
    assert_trusted(found["T"], {"d_xx(T)": 4.1e-5, "d_yy(T)": 4.1e-5})


def test_ambiguity_of_a_single_mode_is_printed(discover):
    entry = discover("single_mode_heat/run.npz")["u"]
    assert pytest.approx({"d_xx(u)": 5}, rel=2e-3) in [entry["terms"], *entry["alternatives"]]
    assert not entry["trusted"]
    assert "d_t(u) = 5 d_xx(u)" in discover.output
    assert "d_t(u) = -1.974 u" in discover.output


def test_left_side_of_second_order(discover):
    assert not discover("second_order_time/run.npz", PERIODIC)["u"]["trusted"]
    entry = discover("second_order_time/run.npz", PERIODIC, "model.left_side=d_tt")["u"]
    assert entry["target"] == "d_tt(u)"
    assert_trusted(entry, {"d_xx(u)": 2.25})


@pytest.mark.parametrize(
    ("case", "name", "expected"),
    [
        (
            ("repeated_end_point/run.npz", PERIODIC),
            "u",
            {"d_xx(u)": -0.16887, "d_xxxx(u)": -0.0019011, "d_x(u^2)": -0.79577},
        ),
        (("trajectory_axis/pdebench.hdf5", PERIODIC), "u", {"d_x(u)": -0.4}),
        (("trajectory_axis/well.hdf5",), "c", {"d_x(c)": -0.5, "d_y(c)": -0.3}),
        (("cell_array/run.mat", PERIODIC), "u", {"d_xx(u)": 0.1, "d_x(u^2)": -0.5}),
    ],
    ids=["end point", "PDEBench", "the Well", "MATLAB cell"],
)
def test_public_layouts(discover, case, name, expected):
    found = discover(*case)
    assert list(found) == [name]
    assert_trusted(found[name], expected)
    assert len(found[name]["entropy"]) == (3 if "trajectory" in case[0] else 1)


def test_energy_is_not_trusted_with_a_wrong_gamma(discover):
    found = discover("../athena-brio-wu", "data.gamma=1.6666667")
    assert [entry["trusted"] for entry in found.values()] == [True] * 4 + [False]


def test_energy_is_not_trusted_with_swapped_axes(discover, reference, tmp_path):
    run = open_run(reference / "athena-orszag-tang")
    arrays = {
        name: np.stack([snapshot[name] for snapshot in run]) for name in ("rho", "v", "p", "B")
    }
    x, y = map(run.grid.get_coordinates, (0, 1))
    np.savez(tmp_path / "vortex.npz", t=run.times, x=x, y=y, **arrays)
    found = discover(
        tmp_path / "vortex.npz", "data.axes=[t,i,y,x]", *MHD, "data.periodic=[true,true]"
    )
    assert not found["E"]["trusted"]
