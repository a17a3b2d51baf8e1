"""Runs that are killed, signalled, run twice at once, or limited by the system."""

import errno
import fcntl
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from closures import InputError, open_run
from closures.simulate.mhd import BrioWu
from closures.simulate.pic import driver
from closures.simulate.problem import get_state_path
from tests.simulate.pic.plasmas import TINY, make_tiny_problem

ROOT = Path(__file__).parents[2]
CHANGES = {"t_end": 25}
ARGUMENTS = [f"problem.{k}={v}" for k, v in (TINY | CHANGES).items() if k != "window_times"]
ARGUMENTS += ["problem.window_times=[2,4.5]"]
# The command, with a checkpoint after every step, so that a signal often interrupts a save.
SCRIPT = """
from closures.cli.main import main
from closures.simulate.pic import driver
driver.CHECKPOINT_SECONDS = 0
main()
"""


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("uninterrupted") / "run.h5"
    make_tiny_problem(**CHANGES).simulate(path)
    return read_datasets(path)


def read_datasets(path):
    with h5py.File(path) as file:
        items = [*file.values(), *file["windows"].values()]
        return {item.name: item[()].tobytes() for item in items if hasattr(item, "dtype")}


def start_command(*arguments, **options):
    command = [sys.executable, "-c", SCRIPT, "simulate", *arguments]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, **options)


def interrupt_run(problem, out, fraction=0.3, checkpoint_seconds=0):
    def interrupt(completed):
        if completed > fraction:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(driver, "CHECKPOINT_SECONDS", checkpoint_seconds)
        problem.simulate(out, progress=interrupt)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_signalled_run_keeps_the_earlier_store_and_resumes(expected, tmp_path, number, code, cli):
    out = tmp_path / "run.h5"
    BrioWu(dumps=2).simulate(out)
    earlier, arguments = out.read_bytes(), [f"out={out}", "overwrite=true", *ARGUMENTS]
    percent = 10 * np.random.default_rng(number).integers(1, 5)
    with start_command(*arguments) as process:
        assert f"reconnection: {percent}%\n" in process.stderr
        process.send_signal(number)
        messages = process.stderr.read()
    assert process.returncode == code
    assert ("SIGTERM" in messages, "Traceback" in messages) == (number == signal.SIGTERM, False)
    assert out.read_bytes() == earlier
    with pytest.raises(InputError):
        open_run(f"{out}.partial")
    code, output = cli("simulate", *arguments)
    assert (code, "Resuming from" in output) == (0, True)
    assert read_datasets(out) == expected
    assert list(tmp_path.iterdir()) == [out]


def test_snapshots_after_the_checkpoint_are_written_again(expected, tmp_path, capsys):
    problem, out, fractions = make_tiny_problem(**CHANGES), tmp_path / "run.h5", []
    interrupt_run(problem, out, 17.5 / 200)
    interrupt_run(problem, out, 0.19, checkpoint_seconds=1e9)
    problem.simulate(out, progress=fractions.append)
    assert capsys.readouterr().err == "Resuming from t = 2.25\n" * 2
    assert (fractions[0], fractions[-1]) == (19 / 200, 1)
    assert read_datasets(out) == expected


def test_an_interruption_before_the_first_checkpoint_leaves_no_file(tmp_path):
    interrupt_run(make_tiny_problem(), tmp_path / "run.h5", checkpoint_seconds=1e9)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("other", [make_tiny_problem(seed=2), BrioWu(dumps=2)])
def test_the_checkpoint_of_another_run_is_deleted_only_with_overwrite(tmp_path, other):
    out = tmp_path / "run.h5"
    interrupt_run(make_tiny_problem(), out, 0.1)
    with pytest.raises(InputError, match="unfinished run with other parameters"):
        other.simulate(out)
    other.simulate(out, overwrite=True)
    other.simulate(tmp_path / "fresh.h5")
    np.testing.assert_array_equal(open_run(out)[-1]["B"], open_run(tmp_path / "fresh.h5")[-1]["B"])
    assert {path.name for path in tmp_path.iterdir()} == {"run.h5", "fresh.h5"}


def test_a_damaged_checkpoint_is_refused(tmp_path):
    out = tmp_path / "run.h5"
    interrupt_run(make_tiny_problem(), out, 0.1)
    with get_state_path(out).open("r+b") as file:
        file.seek(get_state_path(out).stat().st_size // 2)
        file.write(bytes(2000))
    with pytest.raises(InputError, match=r"partial\.state is damaged"):
        make_tiny_problem().simulate(out)


def test_a_second_writer_is_refused_and_deletes_nothing(tmp_path, monkeypatch):
    out, states = tmp_path / "run.h5", []

    def start_second_writer(fraction):
        if fraction == 0.5:
            with pytest.raises(InputError, match="Another process is writing"):
                make_tiny_problem(seed=2).simulate(out, overwrite=True)
            states.append(get_state_path(out).exists())

    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0)
    make_tiny_problem(t_end=1).simulate(out, progress=start_second_writer)
    assert states == [True]
    assert open_run(out).metadata["parameters"]["seed"] == 1


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, 524])
def test_a_run_resumes_on_a_file_system_without_flock(tmp_path, monkeypatch, capsys, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", fail)
    problem, out = make_tiny_problem(t_end=1), tmp_path / "run.h5"
    interrupt_run(problem, out)
    problem.simulate(out)
    assert "Resuming" in capsys.readouterr().err
    assert open_run(out).times.tolist() == [0, 1]
    assert list(tmp_path.iterdir()) == [out]


def test_a_run_that_exceeds_the_address_space_limit_is_refused(tmp_path):
    """The particles take 1.7 GB, and the buffers that are reserved for them 1.9 GB more."""

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

    arguments = [f"out={tmp_path / 'run.h5'}", "problem.particles_per_cell=800"]
    with start_command(*arguments, preexec_fn=limit_memory) as process:
        messages = process.stderr.read()
    assert process.returncode == 1
    assert "under ulimit -v" in messages.splitlines()[-1]
    assert not list(tmp_path.iterdir())
