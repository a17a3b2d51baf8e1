import os
import shutil

import numpy as np
import pytest
import torch

import closures
from tests.plasmas import make_synthetic_arrays, read_metrics, write_synthetic_store


@pytest.fixture
def checkpoint(trained):
    return trained("nn_boost", "data.t_max=200", "data.p0=0.05")


def test_a_checkpoint_alone_repeats_the_training_runs_scores(cli, checkpoint, tmp_path):
    shutil.copy(checkpoint, "alone.ckpt")
    assert cli("evaluate", "ckpt=alone.ckpt", "hydra.run.dir=again")[0] == 0
    expected = read_metrics(checkpoint.parents[1])
    del expected["fit_seconds"]
    assert read_metrics(tmp_path / "again") == pytest.approx(expected)


def test_all_of_another_run_is_held_out_even_with_the_same_first_field(cli, checkpoint, tmp_path):
    arrays = make_synthetic_arrays(seed=1) | {"B": make_synthetic_arrays()["B"]}
    command = (
        "evaluate",
        f"ckpt={checkpoint}",
        f"data.path={write_synthetic_store('b.h5', arrays)}",
    )
    for keys, span in (([], "t = 0 to 400"), (["data.t_max=100"], "t = 150 to 400")):
        code, output = cli(*command, *keys)
        assert (code, span in output) == (0, True)


@pytest.mark.parametrize("keys", ["x=[2,12]", "t=[100,400]", "t=[200,800] data.unit_density=4"])
def test_a_converted_training_run_keeps_its_split_and_reference_state(
    cli, checkpoint, synthetic_store, tmp_path, keys
):
    assert cli("convert", synthetic_store, "out=part.h5", *keys.split())[0] == 0
    code, output = cli("evaluate", f"ckpt={checkpoint}", "data.path=part.h5", "hydra.run.dir=job")
    assert (code, "on 4 held-out snapshots" in output) == (0, True)
    key = "heldout/relative_error_p_par"
    expected = pytest.approx(
        read_metrics(checkpoint.parents[1])[key], 0.3 if "x=" in keys else 1e-4
    )
    assert read_metrics(tmp_path / "job")[key] == expected


def test_a_crop_to_the_training_times_has_nothing_to_score(cli, checkpoint, synthetic_store):
    assert cli("convert", synthetic_store, "out=early.h5", "t=[100,200]")[0] == 0
    code, output = cli("evaluate", f"ckpt={checkpoint}", "data.path=early.h5")
    assert (code, "nothing to test on" in output) == (1, True)


def test_a_run_keeps_its_reader_options(cli, train, synthetic_store, tmp_path):
    directory = train("invariant", "data.unit_density=1.8")
    keys = (f"ckpt={directory}", f"data.path={synthetic_store}", "hydra.run.dir=again")
    assert cli("evaluate", *keys)[0] == 0
    expected = read_metrics(directory)["heldout/mae_p_par"]
    assert read_metrics(tmp_path / "again")["heldout/mae_p_par"] == pytest.approx(expected)


def test_a_replaced_training_run_is_refused(cli, train, tmp_path):
    directory = train("cgl", path=write_synthetic_store(tmp_path / "run.h5"))
    write_synthetic_store(tmp_path / "run.h5", density=9)
    code, output = cli("evaluate", f"ckpt={directory}")
    assert (code, "no longer holds the run" in output) == (1, True)


def test_the_reference_state_can_be_set(cli, checkpoint):
    code, output = cli("evaluate", f"ckpt={checkpoint}", "data.reference.p=0.5")
    assert (code, "p = 0.5 " in output, "outside the training range: beta" in output) == (0, 1, 1)


def test_an_unfinished_fit_is_named(cli, checkpoint):
    contents = torch.load(checkpoint, weights_only=True)
    contents["closures"]["finished"] = False
    torch.save(contents, "partial.ckpt")
    assert "partial.ckpt is from an unfinished fit" in cli("evaluate", "ckpt=partial.ckpt")[1]
    with pytest.warns(UserWarning, match="unfinished fit"):
        closures.load_closure("partial.ckpt")


def test_training_times_never_count_as_held_out(cli, checkpoint, synthetic_store):
    shutil.copy(synthetic_store, "moved.h5")
    code, output = cli("evaluate", f"ckpt={checkpoint}", "data.path=moved.h5", "data.t_max=100")
    assert (code, "Give 200 or more" in output) == (1, True)


def test_another_species_is_refused_until_it_is_named(cli, checkpoint, tmp_path):
    heavy = f"data.path={write_synthetic_store(tmp_path / 'heavy.h5', mass=25.0)}"
    code, output = cli("evaluate", f"ckpt={checkpoint}", heavy)
    assert (code, "mass 25" in output) == (1, True)
    assert cli("evaluate", f"ckpt={checkpoint}", heavy, "data.species=electrons")[0] == 0


def test_a_built_in_run_that_left_the_cache_is_simulated_again(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    sizes = "nx=12 ny=12 lx=3 ly=3 dt=0.125 block=1 t_end=20 particles_per_cell=4"
    keys = ["data.t_max=10", *(f"problem.{key}" for key in sizes.split())]
    assert cli("train", "experiment=cgl", *keys, "hydra.run.dir=first")[0] == 0
    shutil.rmtree(tmp_path / "cache")
    assert cli("evaluate", "ckpt=first", "hydra.run.dir=again")[0] == 0
    first, again = (
        read_metrics(tmp_path / name)["heldout/mae_p_par"] for name in ("first", "again")
    )
    assert again == first


class CodePayload:
    def __reduce__(self):
        return os.mkdir, ("executed",)


def test_loading_runs_no_code_and_imports_nothing(checkpoint, tmp_path):
    contents = torch.load(checkpoint, weights_only=True)
    torch.save(contents | {"extra": CodePayload()}, "payload.ckpt")
    with pytest.raises(closures.InputError, match="not a checkpoint of closures"):
        closures.load_closure("payload.ckpt")
    assert not (tmp_path / "executed").exists()
    contents["hyper_parameters"]["_instantiator"] = "absent_module.instantiate"
    torch.save(contents, "instantiator.ckpt")
    assert closures.ClosureModule.load_from_checkpoint("instantiator.ckpt").closure.name == "mlp"
    contents["closures"]["name"] = "os.system"
    torch.save(contents, "named.ckpt")
    with pytest.raises(closures.InputError, match="not registered"):
        closures.load_closure("named.ckpt")


def test_unusable_checkpoints_get_a_short_error(cli, checkpoint, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes(checkpoint.read_bytes()[:2000])
    contents = torch.load(checkpoint, weights_only=True)
    contents["closures"]["format_version"] += 1
    torch.save(contents, "newer.ckpt")
    contents["closures"]["format_version"] -= 1
    weights = contents["state_dict"]["closure.network.weights.1"]
    zeroed = checkpoint.read_bytes().replace(weights.numpy().tobytes(), bytes(weights.nbytes))
    (tmp_path / "zeroed.ckpt").write_bytes(zeroed)
    weights.zero_()
    torch.save(contents, "edited.ckpt")
    messages = {
        "null": "ckpt is not set",
        "absent": "does not exist",
        "cut.ckpt": "damaged",
        "zeroed.ckpt": "checksum",
        "edited.ckpt": "checksum",
        "newer.ckpt": "Upgrade",
    }
    for name, message in messages.items():
        code, output = cli("evaluate", f"ckpt={name}")
        assert (code, message in output, len(output.splitlines())) == (1, True, 1)


def test_predict_checks_its_inputs(checkpoint, synthetic_store):
    closure, fields = closures.load_closure(checkpoint), dict(closures.open_run(synthetic_store)[0])
    faults = {
        "lacks v, E": {"n": fields["n"], "B": fields["B"]},
        "components first": fields | {"B": np.moveaxis(fields["B"], 0, -1)},
        "NaN": fields | {"n": fields["n"] * np.nan},
        "n reaches .* closure's units": fields | {"n": fields["n"] * 1e19},
        "v reaches .* closure's units": fields | {"v": fields["v"] * 3e8},
    }
    for message, broken in faults.items():
        with pytest.raises(closures.InputError, match=message):
            closure.predict(broken)
    one_cell = closure.predict({name: values[..., 2, 3] for name, values in fields.items()})
    assert one_cell["p_par"] == pytest.approx(closure.predict(fields)["p_par"][2, 3], rel=1e-5)
