import csv
import math
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import closures
from tests.plasmas import read_metrics

ROOT = Path(__file__).parents[3]
QUICK = ("data.batches_per_epoch=4", "trainer.max_epochs=1")


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_sweep_lists_failures_writes_its_page_and_skips_finished_jobs(
    cli, synthetic_store, tmp_path
):
    command = (
        "train",
        "-m",
        "experiment=sr_lab",
        "data.t_max=150,9999",
        "seed=0,1",
        "data.points=30",
        f"data.path={synthetic_store}",
    )
    code, output = cli(*command)
    assert (code, "2 of the sweep's jobs failed" in output) == (1, True)
    (root,) = (tmp_path / "multirun").iterdir()
    errors = [
        read_metrics(file.parent)["heldout/mae_p_par"] for file in root.glob("*/metrics.json")
    ]
    (summary,) = read_rows(root / "summary.csv")
    assert float(summary["heldout/mae_p_par mean"]) == pytest.approx(np.mean(errors))
    assert float(summary["heldout/mae_p_par sd"]) == pytest.approx(np.std(errors, ddof=1))
    assert sorted(row["seed"] for row in read_rows(root / "runs.csv")) == ["0", "1"]
    page = (root / "report.html").read_text()
    for expected in (
        "closures train -m experiment=sr_lab",
        "nothing to test on",
        "0.02 n^2",
        "maps_p_par",
    ):
        assert expected in page
    assert not re.search(r'<script|<link|(src|href)="(?!data:)', page)

    modification_times = {file: file.stat().st_mtime_ns for file in root.glob("*/metrics.json")}
    assert cli(*command)[1].count("already finished") == 2
    assert modification_times == {file: file.stat().st_mtime_ns for file in modification_times}
    (root / "report.html").unlink()
    assert cli("compare", root)[0] == 0
    assert "closures train -m" in (root / "report.html").read_text()


def test_a_partly_repeated_sweep_does_not_average_old_and_new_data(cli, synthetic_store):
    shutil.copy(synthetic_store, "run.h5")
    command = ("train", "-m", "experiment=cgl", "data.path=run.h5", "hydra.sweep.dir=sweep")
    assert cli(*command, "seed=0,1")[0] == 0
    assert [row["runs"] for row in read_rows(Path("sweep/summary.csv"))] == ["2"]
    os.utime("run.h5", (1, 1))
    assert cli(*command, "seed=1", "overwrite=true")[0] == 0
    assert [row["runs"] for row in read_rows(Path("sweep/summary.csv"))] == ["1", "1"]


def test_command_returns_the_results_of_jobs_and_sweeps(cli, synthetic_store, tmp_path):
    data = f"data.path={synthetic_store}"
    sweep = closures.command("train", "-m", "experiment=cgl,sr_lab", data, "hydra.sweep.dir=sweep")
    best, worst = sweep.jobs
    assert (sweep.output_directory, sweep.metrics) == (tmp_path / "sweep", best.metrics)
    # A polynomial fits the synthetic plasma exactly.
    assert best.output_directory.name.startswith("sr_lab")
    assert best.metrics["val/relative_error"] < 1e-3 < worst.metrics["val/relative_error"]
    finished = closures.command(
        "train", "experiment=cgl", data, f"hydra.run.dir={worst.output_directory}"
    )
    assert finished == worst
    assert finished.metrics == read_metrics(worst.output_directory)


def test_jobs_return_their_optimized_metric_to_hydra(cli, synthetic_store, monkeypatch):
    from hydra._internal.core_plugins.basic_launcher import BasicLauncher

    def launch(*args, original=BasicLauncher.launch, **kwargs):
        results = original(*args, **kwargs)
        values.append([result.return_value for result in results])
        return results

    values = []
    monkeypatch.setattr(BasicLauncher, "launch", launch)
    command = (
        "train",
        "-m",
        "experiment=cgl",
        f"data.path={synthetic_store}",
        "data.t_max=150,9999",
        "hydra.sweep.dir=sweep",
    )
    cli(*command)
    cli(*command, "optimized_metric=heldout/mae_p_par", "direction=maximize")
    (metrics,) = (read_metrics(file.parent) for file in Path("sweep").glob("*/metrics.json"))
    assert values == [
        [metrics["val/relative_error"], math.inf],
        [metrics["heldout/mae_p_par"], -math.inf],
    ]
    assert "optimized_metric=mae is not valid" in cli(*command, "optimized_metric=mae")[1]


def test_the_optuna_search_ranks_its_trials_and_resumes(cli, synthetic_store):
    pytest.importorskip("optuna")
    command = ("train", "sweep=optuna", f"data.path={synthetic_store}", *QUICK)
    command += (
        "hydra.sweeper.n_trials=3",
        "hydra.sweeper.sampler.n_startup_trials=2",
        "hydra.sweep.dir=sweep",
    )
    code, output = cli(*command)
    assert code == 0, output
    (best,) = (row for row in read_rows(Path("sweep/summary.csv")) if row["rank"] == "1")
    optuna = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())
    assert optuna["best_value"] == float(best["val/relative_error mean"])
    assert optuna["best_params"]["model.learning_rate"] == float(best["model.learning_rate"])
    assert cli(*command)[1].count("already finished") == 3


def test_a_sweep_of_single_files_continues_past_a_failure(cli, synthetic_store):
    shutil.copy(synthetic_store, "run.h5")
    code, output = cli("convert", "-m", "path=run.h5", "out=run.h5,copy.h5", "overwrite=true")
    assert (code, "1 of the sweep's jobs failed" in output) == (1, True)
    assert len(closures.open_run("copy.h5")) == len(closures.open_run("run.h5"))


def test_a_sweep_takes_keys_that_the_default_experiment_lacks(cli, synthetic_store, tmp_path):
    swept = ("experiment=sr_lab,sr_boost", "model.folds=3", "hydra.sweep.dir=sweep")
    code, output = cli("train", "-m", *swept, f"data.path={synthetic_store}")
    assert code == 0, output
    assert [row["experiment"] for row in read_rows(tmp_path / "sweep/runs.csv")] == [
        "sr_boost",
        "sr_lab",
    ]


def test_labels_are_escaped_in_html_and_csv(cli, train, synthetic_store, tmp_path):
    for number, name in enumerate(("=1+1<script>$x^$.h5", "b.h5")):
        shutil.copy(synthetic_store, name)
        train("cgl", path=name, directory=f"runs/{number}")
    assert cli("compare", "runs")[0] == 0
    assert "<script>" not in (tmp_path / "runs/report.html").read_text()
    assert read_rows(tmp_path / "runs/summary.csv")[0]["data.path"] == "'=1+1<script>$x^$.h5"


def test_compare_keeps_an_existing_page(cli, train, tmp_path):
    assert "no jobs below it" in cli("compare", tmp_path)[1]
    train("cgl")
    (tmp_path / "report.html").write_text("mine")
    assert cli("compare", tmp_path)[0] == 1
    assert (tmp_path / "report.html").read_text() == "mine"


def test_evaluate_sweeps_over_checkpoints_and_times(cli, train, tmp_path):
    for seed in (0, 1):
        train("nn_lab", f"seed={seed}", directory=f"fits/{seed}")
    code, output = cli(
        "evaluate",
        "-m",
        "ckpt=fits/*/checkpoints/last.ckpt",
        "data.t_end=300,400",
        "hydra.sweep.dir=scores",
    )
    assert code == 0, output
    early, complete = read_rows(tmp_path / "scores/summary.csv")
    assert (early["experiment"], early["data.t_end"], early["runs"]) == ("nn_lab", "300", "2")
    expected = np.mean(
        [read_metrics(tmp_path / f"fits/{seed}")["heldout/mae_p_par"] for seed in (0, 1)]
    )
    assert float(complete["heldout/mae_p_par mean"]) == pytest.approx(expected)
    assert float(early["heldout/mae_p_par mean"]) != pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "jobs"), [("parallel", 35), ("perpendicular", 35), ("t_max", 30), ("boost_size", 30)]
)
def test_named_sweeps_compose_all_their_jobs(cli, monkeypatch, name, jobs):
    configs = []
    monkeypatch.setattr("closures.cli.commands.train.run", configs.append)
    monkeypatch.setattr("closures.cli.commands.compare.compare_jobs", lambda *_: None)
    assert cli("train", f"sweep={name}", "seed=0")[0] == 0
    assert len({str(config) for config in configs}) == jobs // 5


def test_a_named_sweep_draws_the_reconnected_flux(cli, reference, tmp_path):
    data = f"data.path={reference / 'osiris-reconnection'}"
    only = ("experiment=nn_lab", "seed=0", "data.t_max=250", "data.t_end=500")
    code, output = cli("train", "sweep=t_max", data, *only, *QUICK, "hydra.sweep.dir=sweep")
    assert code == 0, output
    (curves,) = (tmp_path / "sweep").glob("*/errors.csv")
    fractions = [float(row["reconnected"]) for row in read_rows(curves)]
    assert fractions[::25] == pytest.approx([0, 0.32, 0.54], abs=0.02)


def test_the_documented_plugin(cli, synthetic_store, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs/examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr("sys.path", sys.path.copy())
    code, output = cli(
        "train",
        "--config-dir",
        "conf",
        "experiment=power_law",
        f"data.path={synthetic_store}",
        "hydra.run.dir=run",
    )
    assert code == 0, output
    # The synthetic plasma has p_perp = 0.012 n.
    assert closures.load_closure("run").powers[1, :2].tolist() == pytest.approx([1, 0], abs=0.01)
    assert cli("evaluate", "ckpt=run", "plugins=my_closures.py")[0] == 0


def test_tensorboard_gets_metrics_and_figures(train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    directory = train("nn_lab", "logger=tensorboard")
    events = EventAccumulator(str(directory / "logs/version_0")).Reload()
    assert len(events.Scalars("train/loss")) == 2
    logged = events.Scalars("heldout/mae_p_par")[0].value
    assert logged == pytest.approx(read_metrics(directory)["heldout/mae_p_par"])
    assert "maps_p_par" in events.Tags()["images"]


def read_wandb_records(path):
    from wandb.proto.wandb_internal_pb2 import Record

    # A header of 7 bytes, then 32 kB blocks of pieces: checksum, length, kind, payload.
    data, position, payload = path.read_bytes(), 7, b""
    while position + 7 <= len(data):
        if (remaining := -position % 32768) and remaining < 7:
            position += remaining
            continue
        length, kind = (
            int.from_bytes(data[position + 4 : position + 6], "little"),
            data[position + 6],
        )
        payload += data[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):
            yield Record.FromString(payload)
            payload = b""


def test_each_job_is_its_own_offline_wandb_run(cli, synthetic_store, tmp_path, monkeypatch):
    import wandb

    monkeypatch.delenv("WANDB_MODE", raising=False)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("DATA", "CACHE", "CONFIG"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    sweep = (
        "data.t_max=250,9999",
        f"data.path={synthetic_store}",
        "logger=wandb",
        "hydra.sweep.dir=sweep",
    )
    code, _ = cli("train", "-m", "experiment=nn_lab", *QUICK, *sweep)
    wandb.teardown()
    assert code == 1
    runs = {}
    for file in (tmp_path / "sweep/wandb").glob("offline-run-*/*.wandb"):
        records = list(read_wandb_records(file))
        assert {r.run.run_group for r in records if r.HasField("run")} == {"sweep"}
        (exit_code,) = {r.exit.exit_code for r in records if r.HasField("exit")}
        runs[exit_code] = records
    assert set(runs) == {0, 1}
    text = "".join(map(str, runs[0]))
    for expected in ("t_max", "heldout/mae_p_par", "errors", "figures/maps_p_par", "last.ckpt"):
        assert expected in text
