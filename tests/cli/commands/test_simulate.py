import resource
import subprocess
import sys

import pytest

from closures import open_run, write_store

SMALL = ["problem.nx=12", "problem.ny=12", "problem.lx=3", "problem.ly=3", "problem.dt=0.125"]
SMALL += ["problem.t_end=10"]


def test_simulate_replaces_a_store_only_with_overwrite(cli, tmp_path):
    out = tmp_path / "my runs, é" / "run.h5"
    code, output = cli("simulate", "problem=reconnection", f"out={out}", *SMALL)
    assert code == 0, output
    assert "of memory" in output
    assert open_run(out).times.tolist() == [0, 10]
    code, output = cli("simulate", f"out={out}", *SMALL)
    assert code == 1
    assert "overwrite=true" in output
    assert cli("simulate", f"out={out}", "overwrite=true", "preset=reference", *SMALL)[0] == 0
    assert open_run(out).metadata["parameters"]["particles_per_cell"] == 72


def test_a_repeated_sweep_makes_only_the_missing_stores(cli, tmp_path):
    arguments = ["simulate", "-m", "problem.seed=1,2", "out=runs/${problem.seed}.h5", *SMALL]
    assert cli(*arguments)[0] == 0
    assert open_run("runs/2.h5").metadata["parameters"]["seed"] == 2
    (tmp_path / "runs/2.h5").unlink()
    code, output = cli(*arguments)
    assert code == 0
    assert "1.h5 is already finished" in output
    assert "Wrote runs/2.h5" in output
    code, output = cli(*arguments, "problem.beta=0.2")
    assert code == 1
    assert "1.h5 exists" in output


def test_a_sweep_does_not_take_a_reduced_copy_for_the_run(cli):
    assert cli("simulate", "out=full.h5", *SMALL)[0] == 0
    write_store(open_run("full.h5")[:1], "run.h5")
    code, output = cli("simulate", "-m", "out=run.h5", *SMALL)
    assert (code, "run.h5 exists" in output) == (1, True)


@pytest.mark.parametrize(("progress", "is_shown"), [("true", True), ("false", False)])
def test_progress_can_be_disabled(cli, progress, is_shown):
    code, output = cli("simulate", "out=run.h5", f"progress={progress}", *SMALL)
    assert (code, "100%" in output) == (0, is_shown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "out is required"),
        (["out=null"], "out=null is not valid"),
        (["out=a.h5", "problem.nx=360"], "CFL limit"),
        (["out=a.h5", "problem=harris", "problem.beta=nan"], "problem.beta=nan is not valid"),
        (["out=a.h5", "+problem.guide=1"], "problem.guide is not a known key"),
        (["out=a.h5", "problem=corpus", "problem.member=-1"], "problem.member=-1 is not valid"),
        (["out=a.h5", "+t_end=1"], "t_end is not a known key"),
        (["out=a.h5", "preset=paper", "problem.particles_per_cell=900000"], "TB of memory"),
        (["out=a.h5", "preset=large"], "reference"),
        (["out=a.h5", "preset=paper", "problem=blast"], "preset is for problem=reconnection"),
        (["out=a.h5", "overwrite=maybe"], "overwrite=maybe is not valid"),
        (["out=."], "is a directory"),
    ],
)
def test_simulate_rejects_invalid_options_and_writes_nothing(cli, tmp_path, arguments, message):
    code, output = cli("simulate", *arguments)
    assert code == 1
    assert message in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fraction", [0.01, 0.7])
@pytest.mark.parametrize("keys", [SMALL, ["problem=brio_wu"]])
def test_a_full_disk_leaves_the_earlier_store_intact(cli, tmp_path, keys, fraction):
    arguments = ["simulate", "out=run.h5", "overwrite=true", *keys]
    assert cli(*arguments)[0] == 0
    earlier = (tmp_path / "run.h5").read_bytes()
    limit = int(fraction * len(earlier))
    process = subprocess.run(
        [sys.executable, "-c", "from closures.cli.main import main; main()", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    assert all(x in process.stderr.splitlines()[-1] for x in ("error:", "run.h5", "File too large"))
    assert (tmp_path / "run.h5").read_bytes() == earlier
    assert cli(*arguments)[0] == 0
    assert (open_run("run.h5").times[1:] > 0).all()
