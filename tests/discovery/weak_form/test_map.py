import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

SMALL = ("map", "x.count=2", "y.count=2", "draws=3", "problem.nx=200", "problem.dumps=121", "out=m")


def read_cells():
    with Path("m/map.csv").open() as file:
        return {(r["p_left"], r["b0"], r["equation"]): r for r in csv.DictReader(file)}


def test_a_map_in_parallel_resumes_in_series_to_the_same_result(cli):
    code, output = cli(*SMALL, "workers=2", "example.y=1", "example.equation=E")
    assert code == 0, output
    first = read_cells()
    assert first["1.0", "1.0", "By"]["exact"] == "3"
    assert first["1.0", "1.0", "E"]["exact"] == "0"
    assert ("1.0", "0.0", "By") not in first
    assert ("0.1", "0.0", "rho") not in first
    figures = {path.stem for path in Path("m/figures").iterdir()}
    assert figures == {"recovery", "entropy", "euler", "true_only", "likeness"}

    Path("m/map.csv").unlink()
    for path in sorted(Path("m/cells").iterdir())[:3]:
        path.unlink()
    code, output = cli(*SMALL, "workers=1", "example.y=1", "example.equation=E")
    assert "3 of 4 runs are left" in output
    assert read_cells() == first

    code, output = cli(*SMALL, "noise=0.02")
    assert code == 1
    assert "overwrite=true" in output


def test_map_keeps_a_map_csv_that_it_did_not_write(cli):
    Path("m").mkdir()
    Path("m/map.csv").write_text("my own data")
    code, output = cli(*SMALL)
    assert code == 1
    assert "map.csv exists" in output
    assert Path("m/map.csv").read_text() == "my own data"


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_map_leaves_no_worker(tmp_path, signal_number):
    command = [
        sys.executable,
        "-c",
        "from closures.cli.main import main; main()",
        "map",
        "workers=2",
    ]
    parent = psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    while len(workers := parent.children(recursive=True)) < 3:
        assert parent.poll() is None
        time.sleep(0.05)
    parent.send_signal(signal_number)
    assert parent.wait(60) != 0
    _, alive = psutil.wait_procs(workers, timeout=30)
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []


def test_cells_that_cannot_be_fitted_are_reported(cli):
    code, output = cli(
        *SMALL, "workers=1", "estimate=no", "model.windowing.stride=30", "x.count=1", "y.start=0.5"
    )
    assert code == 0, output
    assert "3 of 3 draws were not fitted. There are too few rows" in output
    assert {row["exact"] for row in read_cells().values()} == {""}


@pytest.mark.parametrize(
    ("problem", "runs"),
    [("brio_wu", 399), ("blast", 110), ("orszag_tang", 441), ("shock_cloud", 121)],
)
def test_the_papers_size_states_its_cost(cli, problem, runs):
    code, output = cli("map", f"problem={problem}", "size=paper", "estimate=true", "out=m")
    assert code == 0, output
    assert f"{runs} of {runs} runs are left" in output
    assert "It needs about" in output
    assert not list(Path("m").glob("*"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("size=huge", "reduced or paper"),
        ("x.key=colour", "x.key=colour is not valid"),
        ("y.key=p_left", "y.key=p_left is not valid"),
        ("x.count=100000", "x.count=100000 is not valid"),
        ("x.start=-1", "p_left=-1"),
        ("estimate=maybe", "estimate=maybe is not valid"),
        ("noise=nan", "noise=nan is not valid"),
        ("workers=0", "workers=0 is not valid"),
        ("model=two_fluid", "model=wsindy"),
        ("problem=reconnection", "brio_wu"),
    ],
)
def test_map_rejects_invalid_settings(cli, setting, message):
    code, output = cli("map", setting)
    assert code == 1
    assert message in output
