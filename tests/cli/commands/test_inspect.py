import subprocess
import sys
from dataclasses import fields, replace

import h5py
import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from omegaconf import OmegaConf

from closures import Run, open_run
from closures.cli.commands.support import check_experiments, list_experiments
from closures.cli.config_files import CONF
from closures.io.options import ReadOptions
from closures.io.run import Grid, Units
from tests.osiris_files import OsirisFiles


@pytest.fixture
def files(tmp_path):
    return OsirisFiles(tmp_path / "my run, é").write_plasma(0).write_plasma(1)


def test_inspect_prints_run_description(cli, files):
    files.write("DENSITY", "charge", 1.0, species="ions")
    code, output = cli("inspect", files.root)
    assert (code, output) == cli("inspect", f"data.path={files.root}")
    for expected in (
        "format      osiris",
        "electrons (charge -1, mass 1)",
        "ions (mass unknown)",
        "quantities  n, v, P, E, B",
        "y from -4.5 to 4.5 by 1, periodic",
        "2 snapshots from 0 to 10, every 10",
        "b3 (0.5, 0.5)",
        "0.5 steps early: v, P",
        "data.t_max defaults to",
    ):
        assert expected in output
    assert "none: all quantities" in cli("inspect", files.root, "data.staggering=none")[1]


def test_inspect_lists_heat_flux_derived_quantities_and_reference_state(cli):
    state = {"n": 4, "P": 0.5 * np.eye(3), "q": np.zeros(3), "B": np.array([0, 0, 2])}
    arrays = {k: np.multiply.outer([x, x], np.ones((5, 6))) for k, x in state.items()}
    np.savez("a.npz", t=[0, 1], x=range(5), y=range(6), **arrays)
    code, output = cli("inspect", "a.npz", "data.units=plasma")
    assert code == 0, output
    assert "quantities  P, q, B, n" in output
    assert "derived     p_par, p_perp, J, Az" in output
    assert "reference   n = 4, |B| = 2, p = 0.5 (beta 0.25" in output


def test_inspect_describes_run_whose_snapshots_exceed_memory(cli):
    with h5py.File("huge.h5", "w") as file:
        file.update(t=[0, 300], **dict.fromkeys("xyz", np.arange(2**14)))
        for name, components in (("n", ()), ("B", (3,)), ("P", (3, 3))):
            file.create_dataset(name, (2, *components, *[2**14] * 3), "f4", chunks=True)
    code, output = cli("inspect", "huge.h5", "data.units=plasma", "data.axes=[t,x,y,z]")
    assert (code, "16384 x 16384" in output, "of memory" in output) == (0, True, True)


def test_every_experiment_is_checked_by_its_feature(files):
    for path in files.root.glob("MS/FLD/e2/*"):
        path.unlink()
    support = check_experiments(open_run(files.root))
    assert set(support) == {path.stem for path in (CONF / "experiment").glob("*.yaml")}
    assert support["sr_boost"].level == support["cgl"].level == "yes"
    assert support["nn_boost"].level == support["wsindy"].level == "no"
    assert support["nn_boost"].reason.startswith("It lacks E. Have OSIRIS report e2")


def test_input_error_of_a_check_counts_as_no():
    arrays = {name: np.ones((30, *[3] * (name in "vB"), 8, 9)) for name in ("rho", "v", "p", "B")}
    grid = Grid((8, 9), (1, 1), (0, 0), (True, True))
    run = Run.from_arrays(arrays, times=range(30), grid=grid, units=Units("mhd"))
    level, reason = check_experiments(run)["wsindy"]
    assert (level, "data.gamma" in reason) == ("no", True)
    assert check_experiments(replace(run, metadata={"gamma": 2}))["wsindy"].level == "yes"


def test_feature_table_and_closure_inputs_match_composed_experiments():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        for name, support in list_experiments().items():
            model = compose("train", [f"experiment={name}"]).model
            assert model._target_.startswith(support.__package__)
            if "closure" in model:
                closure = instantiate(model.closure, _convert_="all")
                assert support.list_inputs(name) == list(closure.inputs)


def test_reading_config_lists_every_read_option():
    assert set(OmegaConf.load(CONF / "reading.yaml")) == {f.name for f in fields(ReadOptions)}


def test_inspect_does_not_import_torch(files):
    script = "import sys; from closures.cli.main import main; main(); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", script, "inspect", files.root], capture_output=True, text=True
    )
    assert {"Experiments", "h5py"} <= set(result.stdout.split())
    assert "torch" not in result.stdout.split()
