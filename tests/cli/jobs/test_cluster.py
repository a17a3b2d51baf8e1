"""Slurm is imitated through its environment variables."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from closures.cli.jobs.cluster import choose_environment
from tests.plasmas import read_metrics

ROOT = Path(__file__).parents[3]
SLURM = {"SLURM_JOB_ID": "1234", "SLURM_JOB_NAME": "fit", "SLURM_NODELIST": "localhost"}


@pytest.mark.parametrize(
    ("variables", "is_distributed", "expected"),
    [
        ({"SLURM_NTASKS": "8"}, False, LightningEnvironment),
        ({"SLURM_NTASKS": "8", "SLURM_STEP_ID": "0"}, False, LightningEnvironment),
        ({"SLURM_NTASKS": "1"}, True, LightningEnvironment),
        ({"SLURM_NTASKS": "2"}, True, LightningEnvironment),
        (
            {"SLURM_NTASKS": "2", "SLURM_STEP_ID": "0"},
            True,
            SLURMEnvironment,
        ),
    ],
)
def test_only_srun_starts_the_ranks_of_a_fit(monkeypatch, variables, is_distributed, expected):
    for name, value in (SLURM | variables).items():
        monkeypatch.setenv(name, value)
    assert isinstance(choose_environment(is_distributed, 1), expected)


def start_task(arguments, directory, rank, task_count, port=0):
    variables = {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "SLURM_NODEID": 0, "SLURM_STEP_ID": 0}
    variables |= {"SLURM_NTASKS": task_count, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    variables |= SLURM | {"OMP_NUM_THREADS": 1, "PYTHONPATH": ROOT}
    return subprocess.Popen(
        [sys.executable, ROOT / "train.py", *arguments],
        cwd=directory,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_a_task_of_a_task_farm_is_a_job_of_its_own(train, synthetic_store, tmp_path):
    train("cgl", "data.t_max=200")
    arguments = ["experiment=cgl", f"data.path={synthetic_store}", "hydra.run.dir=run"]
    process = start_task([*arguments, "data.t_max=300", "overwrite=true"], tmp_path, 3, 8)
    output, _ = process.communicate(timeout=300)
    assert (process.returncode, "t = 350 to 400" in output) == (0, True), output
    assert (tmp_path / "run/logs/version_1/metrics.csv").exists()


def test_all_ranks_under_srun_end_when_the_job_is_finished(train, synthetic_store, tmp_path):
    arguments = [
        "experiment=cgl",
        f"data.path={synthetic_store}",
        "hydra.run.dir=ranks",
        "trainer=ddp",
    ]
    for expected in ("held-out snapshots", "already finished"):
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        processes = [start_task(arguments, tmp_path, rank, 2, port) for rank in (0, 1)]
        try:
            outputs = [process.communicate(timeout=300)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        assert [process.returncode for process in processes] == [0, 0], outputs
        assert expected in outputs[0]
    key = "heldout/mae_p_par"
    assert read_metrics(tmp_path / "ranks")[key] == pytest.approx(read_metrics(train("cgl"))[key])
