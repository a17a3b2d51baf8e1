"""Exports in the units and axes of the user's files, and for another run."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import constants

import closures
from closures.export.writer import export_closure
from tests.export.test_export import FORMAT_1
from tests.plasmas import TIMES, make_synthetic_arrays, write_synthetic_store

pytestmark = pytest.mark.filterwarnings("ignore:The plasma is outside the training range")

N0 = 1e25
FREQUENCY = constants.e * np.sqrt(N0 / (constants.epsilon_0 * constants.m_e))
SI = {"n": N0, "v": constants.c, "B": constants.m_e * FREQUENCY / constants.e}
SI |= {"E": constants.c * SI["B"], "P": N0 * constants.m_e * constants.c**2}
LENGTH = constants.c / FREQUENCY
# The components (x, y, z) of an x-z run's files, from those of the run: y = -z' and z = y'.
TO_FILES = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
CASES = [
    ("nn_boost", "c"),
    ("invariant", "f90"),
    ("sr_boost", "f90"),
    ("sr_boost", "py"),
    ("sr_invariant", "c"),
    ("nn_boost", "onnx"),
    ("nonlocal_tensor", "pt2"),
]


def convert_to_files(name, values):
    """Convert one snapshot's quantity to SI and to the components of the x-z files."""
    if name == "P":
        return SI[name] * np.einsum("ij,kl,jl...->ik...", TO_FILES, TO_FILES, values)
    rotated = np.tensordot(TO_FILES, values, 1) if name in ("v", "E", "B") else values
    return SI.get(name, SI["P"]) * rotated.astype(float)


@pytest.fixture(scope="module")
def si_run(tmp_path_factory):
    """The synthetic plasma as a code in SI units with an x-z grid would write it."""
    path = tmp_path_factory.mktemp("si") / "run.npz"
    arrays = {
        name: np.stack([convert_to_files(name, snapshot) for snapshot in values])
        for name, values in make_synthetic_arrays().items()
    }
    lines = {"x": np.arange(20) * LENGTH, "z": np.arange(16) * 1.5 * LENGTH}
    np.savez(path, t=TIMES / FREQUENCY, **lines, **arrays)
    options = {"units": "si", "n0": N0, "mass": 1, "charge": -1, "periodic": [True, True]}
    return closures.open_run(path, **options), {name: x[3] for name, x in arrays.items()}


def select_cells(closure, values):
    return values[..., 5, :] if closure.is_local else values


@pytest.mark.parametrize(("name", "suffix"), CASES)
def test_export_takes_si_values_in_x_z_components(
    assert_export_gives, si_run, tmp_path, name, suffix
):
    (run, files), checkpoint, out = si_run, FORMAT_1 / f"{name}.ckpt", tmp_path / f"a.{suffix}"
    export_closure(checkpoint, out, run=run, units="files")
    closure = closures.load_closure(checkpoint, run=run)
    predicted = closure.predict(run[3], run.spacing)
    inputs = {key: select_cells(closure, files[key]) for key in closure.inputs}
    expected = {k: select_cells(closure, convert_to_files(k, x)) for k, x in predicted.items()}
    assert_export_gives(out, inputs, expected)


def test_checkpoint_records_the_units_and_axes_of_its_files(
    assert_export_gives, cli, train, si_run, tmp_path
):
    run, files = si_run
    options = [f"data.{k}={x}".replace(" ", "") for k, x in run.options.to_mapping().items()]
    job = train("sr_lab", "model.closure.blocks=[n,Bx,By]", *options, path=run.path)
    code, output = cli("export", f"ckpt={job}", "out=si.c", "units=files")
    assert code == 0, output
    inputs = {name: files[name][..., 5, :] for name in ("n", "B")}
    true = 0.01 + 0.02 * (inputs["n"] / N0) ** 2 - 0.015 * (inputs["B"][0] / SI["B"]) ** 2
    assert_export_gives(tmp_path / "si.c", inputs, {"p_par": SI["P"] * true})
    assert "Units: SI, with n in m^-3, B in T, p in Pa." in output

    assert cli("export", f"ckpt={job}", "out=default.c")[0] == 0
    header = " ".join((tmp_path / "default.c").read_text().replace("//", "").split())
    assert (
        "NOT the units of the run's files (SI): to convert to those, multiply n by 1e+25" in header
    )
    assert "Pass (x, z, -y) of the files as (x, y, z)" in header
    normalised = {name: run[3][name][..., 5, :] for name in inputs}
    assert_export_gives(tmp_path / "default.c", normalised, {"p_par": true})


@pytest.mark.parametrize(("name", "suffix"), [*CASES[:5], ("invariant", "pt2")])
def test_export_for_a_run_of_another_density_and_beta(
    assert_export_gives, cli, tmp_path, name, suffix
):
    scales = {"n": 100, "v": 1, "E": 10, "B": 10, "P": 300}
    arrays = {key: scales[key] * x for key, x in make_synthetic_arrays((12, 10), seed=1).items()}
    run = closures.open_run(write_synthetic_store(tmp_path / "dense.h5", arrays))
    checkpoint = FORMAT_1 / f"{name}.ckpt"
    code, output = cli("export", f"ckpt={checkpoint}", f"out=a.{suffix}", "data.path=dense.h5")
    assert (code, "Outside the training range: beta" in output) == (0, True), output
    closure = closures.load_closure(checkpoint, run=run)
    expected = {
        k: select_cells(closure, x) for k, x in closure.predict(run[3], run.spacing).items()
    }
    inputs = {key: select_cells(closure, run[3][key]) for key in closure.inputs}
    assert_export_gives(tmp_path / f"a.{suffix}", inputs, expected)
    assert f"n = {closure.reference.n:.7g}," in output
    assert closure.reference.n == pytest.approx(100, rel=0.2)


def test_file_units_undo_unit_density(assert_export_gives, cli, train, synthetic_store, tmp_path):
    job = train("sr_lab", "model.closure.blocks=[n,Bx]", "data.unit_density=4", "data.t_max=500")
    assert cli("export", f"ckpt={job}", "out=a.f90", "units=files")[0] == 0
    snapshot = closures.open_run(synthetic_store)[3]
    n, B = snapshot["n"][5], snapshot["B"][:, 5]
    true = 0.01 + 0.02 * n**2 - 0.015 * B[0] ** 2
    assert_export_gives(tmp_path / "a.f90", {"n": n, "B": B}, {"p_par": true})


def test_si_export_of_a_normalised_run_uses_n0(assert_export_gives, synthetic_store, tmp_path):
    run, checkpoint = closures.open_run(synthetic_store), FORMAT_1 / "le.ckpt"
    export_closure(checkpoint, tmp_path / "a.py", run=run, units="si", n0=N0)
    inputs = {name: run[3][name][..., 5, :].astype(float) for name in ("n", "B")}
    predicted = closures.load_closure(checkpoint, run=run).predict(inputs)
    expected = {name: SI["P"] * x.astype(float) for name, x in predicted.items()}
    assert_export_gives(tmp_path / "a.py", {k: SI[k] * x for k, x in inputs.items()}, expected)


@pytest.mark.parametrize("suffix", ["c", "f90", "tex", "py", "pt2", "onnx"])
def test_every_format_states_units_axes_and_reference_state(si_run, tmp_path, suffix):
    run, out = si_run[0], tmp_path / f"a.{suffix}"
    export_closure(FORMAT_1 / "le.ckpt", out, run=run, units="si", reference={"n": 2.0})
    if suffix == "pt2":
        files = {"closures.json": ""}
        torch.export.load(out, extra_files=files)
        metadata = json.loads(files["closures.json"])
        assert metadata["reference"]["n"] == 2 * N0
        assert metadata["unit_factors"]["p"] == pytest.approx(SI["P"])
        text = metadata["description"]
    elif suffix == "onnx":
        text = pytest.importorskip("onnx").load(out).doc_string
    else:
        text = " ".join(line.partition(" ")[2] for line in out.read_text().splitlines())
    assert "Units: SI, with n in m^-3, B in T, p in Pa." in text
    assert "Axes: vector components x, y, z as in the run's files." in text
    assert "Reference state, in these units: n = 2e+25," in text


def test_unit_name_from_a_file_stays_inside_the_comment(si_run, tmp_path):
    file_units = si_run[0].metadata["file_units"] | {"name": "code\nunits é\\"}
    run = replace(si_run[0], metadata={"file_units": file_units})
    export_closure(FORMAT_1 / "le.ckpt", tmp_path / "a.c", run=run, units="files")
    assert "// Units: code_units __, that is n times 1e+25" in (tmp_path / "a.c").read_text()


def test_warpx_export_takes_si(reference, tmp_path):
    run = reference / "warpx-small"
    description = export_closure(FORMAT_1 / "le.ckpt", tmp_path / "a.c", run=run, units="files")
    assert "Units: SI," in description
    assert "Reference state, in these units: n = 1e+18," in description
