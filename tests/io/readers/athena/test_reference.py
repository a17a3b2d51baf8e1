"""Values in files that Athena++ wrote."""

import numpy as np
import pytest

from closures import open_run

pytestmark = pytest.mark.filterwarnings("error")


def cell(snapshot, index):
    """rho, p, then the components of v and B."""
    return np.hstack([snapshot[name][..., *index] for name in ("rho", "p", "v", "B")])


@pytest.mark.parametrize(
    ("directory", "shape", "index", "position", "values"),
    [
        ("athena-brio-wu", (256,), (140,), [0.048828],
         [0.656958, 0.515822, 0.598745, -1.587842, 0, 0.75, -0.532265, 0]),
        ("athena-brio-wu-even", (256,), (140,), [0.048828],
         [0.655854, 0.515651, 0.598628, -1.588132, 0, 0.75, -0.531994, 0]),
        ("athena-orszag-tang", (72, 72), (10, 50), [-0.354167, 0.201389],
         [0.221089, 0.229518, 0.120853, 0.385036, 0, 0.215546, 0.210788, 0]),
        ("athena-formats/blast-2d", (48, 48), (30, 27), [0.270833, 0.145833],
         [0.755353, 0.599832, 0.550834, 0.320845, 0, 0.509705, 0.323463, 0]),
        ("athena-formats/blast-3d", (16, 12, 8), (11, 4, 5), [0.4375, -0.1875, 0.1875],
         [0.701361, 0.581258, 0.286748, -0.058483, 0.115943, 0.728091, 0.441487, 0.003286]),
    ],
)  # fmt: skip
def test_cell_of_the_last_dump_matches_reference_values(
    reference, directory, shape, index, position, values
):
    run = open_run(reference / directory)
    assert run.grid.shape == shape
    found = [run.grid.get_coordinates(axis)[i] for axis, i in enumerate(index)]
    assert found == pytest.approx(position, abs=1e-6)
    assert cell(run[-1], index) == pytest.approx(values, abs=1e-6)


@pytest.mark.parametrize(
    ("directory", "dumps", "second", "cycle", "gamma", "periodic", "energy"),
    [
        ("athena-brio-wu", 201, 0.0008483397, 244, 2, (False,), 1.33125),
        ("athena-orszag-tang", 101, 0.01002062, 470, 5 / 3, (True, True), 0.3491937),
    ],
)
def test_runs_match_reference_values(
    reference, directory, dumps, second, cycle, gamma, periodic, energy
):
    run = open_run(reference / directory)
    assert (len(run), run.steps[-1], run.periodic) == (dumps, cycle, periodic)
    assert (run.times[1], run.metadata["gamma"]) == pytest.approx((second, gamma))
    rho, v, p, field = run[-1].values()
    total = p / (gamma - 1) + (rho * v**2 + field**2).sum(axis=0) / 2
    assert total.mean() == pytest.approx(energy, abs=1e-6)


@pytest.mark.parametrize("series", ["prim.athdf", "cons", "ghost", "f64", "vtk", "tab"])
def test_every_variant_holds_the_same_state(reference, series):
    directory = reference / "athena-formats/variants"
    run, plain = open_run(directory, series=series), open_run(directory, series="prim")
    tolerance = 6e-6 if series == "tab" else 1e-6
    values = [0.211564, 0.124132, -1.005694, -0.721933, 0, -0.286399, -0.238161, 0]
    assert cell(run[-1], (17, 3)) == pytest.approx(values, abs=tolerance)
    assert run.spacing == pytest.approx((1 / 24, 1 / 16), rel=1e-5)
    for name, array in plain[-1].items():
        np.testing.assert_allclose(run[-1][name], array, atol=tolerance)


@pytest.mark.parametrize("series", ["vtk", "tab"])
def test_brio_wu_text_formats_match_reference_values(reference, series):
    run = open_run(reference / "athena-formats/brio-wu-text", series=series, periodic=[False])
    assert (run.times.tolist(), run.steps.tolist()) == ([0.1], [244])
    for name, array in open_run(reference / "athena-brio-wu")[-1].items():
        np.testing.assert_allclose(run[0][name], array, atol=2e-7)


@pytest.mark.parametrize(
    ("directory", "mean", "values"),
    [("static", 0.221049, [0.164215, 0.199410]), ("adaptive", 1.0, [0.559978, 1.0])],
)
def test_refined_meshes_match_reference_values(reference, directory, mean, values):
    run = open_run(reference / f"athena-formats/{directory}-refinement")
    assert run.grid.shape == (64, 64)
    assert [snapshot["rho"].mean() for snapshot in run] == pytest.approx([mean] * 3, abs=1e-6)
    assert run[-1]["rho"][[25, 5], [38, 20]] == pytest.approx(values, abs=1e-6)
