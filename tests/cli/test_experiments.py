"""Every shipped experiment, at a tiny size, on the built-in simulators."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from closures import open_run, write_store
from tests.plasmas import read_metrics

EXPERIMENTS = sorted(p.stem for p in (Path(__file__).parents[2] / "conf/experiment").glob("*.yaml"))
PIC = "problem.nx=24 problem.ny=32 problem.lx=12 problem.ly=16 problem.dt=0.25 problem.block=1"
TINY = {
    "two_fluid": f"{PIC} problem.particles_per_cell=4 problem.t_end=12 problem.window_times=[2] "
    "data.samples=64 data.repeats=1",
    "wsindy": "problem=brio_wu problem.nx=96",
    "": f"{PIC} problem.particles_per_cell=8 problem.t_end=30 data.t_max=20 trainer.max_epochs=1 "
    "data.batches_per_epoch=4",
}
FURTHER = {
    "two_fluid_samples": "data.vary.samples=[8] data.vary.rows=[8,27]",
    "two_fluid_gamma": "data.vary.gamma_max=[1.1,1.5]",
}


def tiny(experiment):
    family = next(prefix for prefix in TINY if experiment.startswith(prefix))
    return f"{TINY[family]} {FURTHER.get(experiment, '')}".split()


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_it_composes_runs_and_reports(cli, tmp_path, experiment):
    code, output = cli("train", f"experiment={experiment}", "hydra.run.dir=run", *tiny(experiment))
    assert code == 0, output
    assert len(read_metrics(tmp_path / "run")) > 1
    assert f"<h1>{experiment}</h1>" in (tmp_path / "run/report.html").read_text()
    checkpoint = torch.load(tmp_path / "run/checkpoints/last.ckpt", weights_only=True)
    assert checkpoint["closures"]["finished"]


@pytest.mark.parametrize("experiment", ["sr_boost", "sr_invariant", "two_fluid", "wsindy"])
def test_a_run_killed_after_its_fit_reports_the_same(cli, tmp_path, experiment):
    command = ("train", f"experiment={experiment}", "hydra.run.dir=run", *tiny(experiment))
    assert cli(*command)[0] == 0
    expected = (tmp_path / "run/equations.json").read_text()
    (tmp_path / "run/equations.json").unlink()
    code, output = cli(*command)
    assert code == 0, output
    assert (tmp_path / "run/equations.json").read_text() == expected


@pytest.mark.parametrize("experiment", [["two_fluid"], ["wsindy", "data.quantities=[n]"]])
def test_equations_are_refused_on_a_moving_window(cli, synthetic_store, experiment):
    write_store(replace(open_run(synthetic_store), metadata={"moving_window": True}), "moving.h5")
    code, output = cli(
        "train", f"experiment={experiment[0]}", *experiment[1:], "data.path=moving.h5"
    )
    assert (code, "has a moving window" in output) == (1, True)
