"""Tests that need separate processes: start-up, resuming, DDP and launchers."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import pytest
import torch

from tests.plasmas import read_metrics, read_weights

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}


def start_training(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, str(ROOT / "train.py"), *map(str, arguments)],
        env=os.environ | ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def run_training(*arguments):
    process = start_training(*arguments)
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    return output


def test_help_lists_the_experiments_without_importing_torch():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "train.py", "--help"],
        capture_output=True,
        text=True,
    )
    assert all(name in result.stdout for name in ("nn_boost", "sr_lab", "cgl", "t_max"))
    assert "hydra" in result.stderr
    assert "torch" not in result.stderr


def test_a_killed_fit_resumes_to_the_same_weights(train, synthetic_store, tmp_path):
    arguments = (
        "experiment=nn_boost",
        f"data.path={synthetic_store}",
        "hydra.run.dir=killed",
        "trainer.max_epochs=80",
        "data.batches_per_epoch=8",
    )
    checkpoint, process = tmp_path / "killed/checkpoints/last.ckpt", start_training(*arguments)
    while not checkpoint.exists() and process.poll() is None:
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert not torch.load(checkpoint, weights_only=True)["closures"]["finished"]

    # A disk that fills up meanwhile must leave the checkpoint intact.
    before = checkpoint.read_bytes()
    limit = (len(before) // 2,) * 2
    full = start_training(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    output, _ = full.communicate(timeout=300)
    assert (full.returncode, "Cannot write checkpoint" in output, "Traceback" in output) == (
        1,
        True,
        False,
    )
    assert sorted(file.name for file in checkpoint.parent.glob("[!.]*")) == [
        "best.ckpt",
        "last.ckpt",
    ]
    assert checkpoint.read_bytes() == before

    output = run_training(*arguments)
    assert "warn" not in output.lower()
    assert torch.equal(
        read_weights(tmp_path / "killed"), read_weights(train("nn_boost", epochs=80))
    )


@pytest.mark.parametrize("experiment", ["nn_boost", "sr_boost"])
def test_ddp_matches_a_single_process(train, synthetic_store, tmp_path, experiment):
    single = train(experiment, "data.points=45")
    length = ["trainer.max_epochs=2", "data.batches_per_epoch=8"] * (experiment == "nn_boost")
    run_training(
        f"experiment={experiment}",
        f"data.path={synthetic_store}",
        "data.points=45",
        "trainer=ddp",
        "hydra.run.dir=ddp",
        *length,
    )
    expected, found = read_metrics(single), read_metrics(tmp_path / "ddp")
    for metrics in (expected, found):
        del metrics["fit_seconds"]
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-7)
    assert torch.allclose(read_weights(tmp_path / "ddp"), read_weights(single), atol=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ddp", "run"]


def test_joblib_runs_a_sweep(train, synthetic_store, tmp_path):
    expected = read_metrics(train("cgl"))["heldout/mae_p_par"]
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.sweep.dir=sweep")
    run_training("-m", "experiment=cgl,le", f"data.path={synthetic_store}", *launcher)
    found = {
        json.loads(file.read_text())["labels"]["experiment"]: read_metrics(file.parent)
        for file in tmp_path.glob("sweep/*/job.json")
    }
    assert set(found) == {"cgl", "le"}
    assert found["cgl"]["heldout/mae_p_par"] == pytest.approx(expected)
    assert (tmp_path / "sweep/report.html").exists()


PREEMPTING_CALLBACK = """
import signal, lightning

class Preempt(lightning.Callback):
    # Slurm sends SIGTERM first, and later the signal at which submitit requeues.
    is_first_attempt = False

    def on_train_epoch_start(self, trainer, module):
        print(trainer.current_epoch, end=" ", file=open("epochs.txt", "a"), flush=True)
        self.is_first_attempt |= trainer.current_epoch == 0
        if self.is_first_attempt and trainer.current_epoch in (1, 2):
            signal.raise_signal([signal.SIGTERM, signal.SIGUSR2][trainer.current_epoch - 1])
"""


def test_a_preempted_submitit_job_is_requeued_and_resumes(train, synthetic_store, tmp_path):
    expected = read_weights(train("nn_lab", epochs=4))
    Path("preempt.py").write_text(PREEMPTING_CALLBACK)
    fit = ("experiment=nn_lab", "trainer.max_epochs=4", "data.batches_per_epoch=8")
    callback = ("plugins=preempt.py", "+callbacks.preempt._target_=preempt.Preempt")
    launcher = ("hydra/launcher=submitit_local", "hydra.sweep.dir=sweep", "overwrite=true")
    run_training("-m", *fit, f"data.path={synthetic_store}", *callback, *launcher)
    epochs = Path("epochs.txt").read_text().split()
    assert (epochs[:3], epochs[-2:], epochs.count("0")) == (["0", "1", "2"], ["2", "3"], 1)
    (record,) = tmp_path.glob("sweep/*/job.json")
    assert torch.equal(read_weights(record.parent), expected)
    assert (tmp_path / "sweep/report.html").exists()


def test_a_sweep_refuses_ddp(cli, synthetic_store):
    code, output = cli(
        "train", "-m", "experiment=cgl", "trainer=ddp", f"data.path={synthetic_store}"
    )
    assert (code, "trainer.devices=1" in output) == (1, True)


def test_a_store_of_virtual_datasets_ends_with_a_clean_exit(synthetic_store, tmp_path):
    """HDF5 crashes at exit if such a file has not been closed by then."""
    path = shutil.copy(synthetic_store, tmp_path / "virtual.h5")
    with h5py.File(path, "r+") as file:
        for name in ("n_electrons", "P_electrons", "B"):
            dataset = file.pop(name)
            layout = h5py.VirtualLayout(dataset.shape, dataset.dtype)
            for index in range(len(dataset)):
                layout[index] = h5py.VirtualSource(synthetic_store, name, dataset.shape)[index]
            attributes = {key: value for key, value in dataset.attrs.items() if key.islower()}
            file.create_virtual_dataset(name, layout).attrs.update(attributes)
    assert "held-out" in run_training(
        "experiment=cgl", f"data.path={path}", f"hydra.run.dir={tmp_path}/run"
    )
