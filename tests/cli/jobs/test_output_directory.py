"""The rules for output directories, on a small verb that replaces `train`."""

import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import closures
from closures.cli.jobs import staging
from closures.cli.jobs.output_directory import Job
from closures.report.content import Report, Table
from closures.report.jobs import JobRecord
from closures.runtime.files import write_text
from closures.runtime.locks import lock_output


@pytest.fixture
def verb(cli, monkeypatch, synthetic_store):
    """Call it to run the verb in `job`. `hook` runs after the checkpoint has been written."""

    def run(config):
        with Job.current(config) as job:
            external = [Path(config.out).absolute()] if "out" in config else []
            if "ckpt" in config:
                job.add_checkpoint(Path(config.ckpt))
            runs = [closures.open_run("data/run.h5")]
            if job.acquire_output_directory(runs=runs, external_files=external):
                call.resumed.append(job.checkpoint.exists())
                for path in (job.checkpoint, *map(job.get_staged_path, external)):
                    write_text(path, f"seed {config.seed}")
                call.hook()
                series = {f"table_{config.seed}": Table("", ["x"], [[1]])}
                job.write_report(Report({"score": config.seed}, series=series))
                job.commit_results()
            return job.read_result()

    def call(*overrides):
        return cli("train", "hydra.run.dir=job", *overrides)

    call.resumed, call.hook = [], lambda: None
    monkeypatch.setattr("closures.cli.hydra_app.import_verb", lambda _: SimpleNamespace(run=run))
    Path("data").mkdir()
    shutil.copy(synthetic_store, "data/run.h5")
    return call


def read_files(directory="job"):
    files = [path for path in Path(directory).rglob("*") if staging.STAGING not in path.parts]
    return {str(path.relative_to(directory)): path.read_bytes() for path in files if path.is_file()}


def fail():
    raise closures.InputError("The fit failed.")


def test_earlier_results_stay_until_the_new_ones_are_complete(verb):
    verb("seed=1")
    Path("job/notes.txt").write_text("mine")
    earlier, verb.hook = read_files(), fail
    code, output = verb("seed=2")
    assert (code, "(seed was 1)" in output, "overwrite=true" in output) == (1, True, True)
    assert verb("seed=2", "overwrite=true") == (1, "error: The fit failed.\n")
    assert read_files() == earlier

    verb.hook = lambda: None
    assert verb("seed=2", "overwrite=true")[0] == 0
    assert verb.resumed == [False, False, True]
    assert read_files().keys() == earlier.keys() - {"table_1.csv"} | {"table_2.csv"}
    assert read_files()["checkpoints/last.ckpt"] == b"seed 2"
    assert not list(Path("job").glob(".*"))


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_interrupted_job_resumes_and_a_finished_one_does_not(verb, overwrite):
    verb.hook = fail
    verb(f"overwrite={overwrite}")
    verb.hook = lambda: None
    for _ in range(2):
        assert verb(f"overwrite={overwrite}")[0] == 0
    assert verb.resumed == [False, True] + [False] * overwrite


def test_a_job_does_not_replace_its_own_checkpoint(verb):
    verb()
    earlier = read_files()
    Path("link.ckpt").symlink_to("job/checkpoints/last.ckpt")
    for arguments in (["+ckpt=link.ckpt"], ["+out=job/../data/run.h5"]):
        code, output = verb(*arguments, "overwrite=true")
        assert (code, "is an input" in output) == (1, True)
    assert read_files() == earlier


@pytest.mark.parametrize("name", ["formulas.json", "job.json", "config.yaml", "table_0.csv"])
def test_files_of_the_user_are_kept(verb, name):
    write_text(Path("job", name), "mine")
    code, output = verb()
    assert (code, f"{name} exists and no job wrote it" in output) == (1, True)
    assert Path("job", name).read_text() == "mine"
    assert verb("overwrite=true")[0] == 0


def test_a_second_writer_is_refused(verb):
    Path("job").mkdir()
    with lock_output(Path("job")):
        code, output = verb("overwrite=true")
    assert (code, "Another process is writing" in output, read_files()) == (1, True, {})


@pytest.mark.parametrize(
    ("name", "resumes"),
    [("job/checkpoints/last.ckpt", False), ("job/report.html", True), ("out.txt", True)],
)
def test_a_deleted_result_is_rebuilt(verb, name, resumes):
    verb("+out=out.txt")
    assert "already finished" in verb("+out=out.txt")[1]
    Path(name).unlink()
    assert verb("+out=out.txt")[0] == 0
    assert (Path(name).exists(), verb.resumed) == (True, [False, resumes])


def test_an_external_result_that_the_user_has_replaced_is_kept(verb):
    verb("+out=out.txt")
    Path("out.txt").write_text("mine")
    assert verb("+out=out.txt")[0] == 1
    assert Path("out.txt").read_text() == "mine"


def test_only_the_files_that_were_read_count(verb, monkeypatch):
    verb()
    Path("data/slurm-7.out").write_text("log")
    monkeypatch.setenv("SLURM_PROCID", "3")
    assert "already finished" in verb("progress=no")[1]
    provenance = json.loads(Path("job/provenance.json").read_bytes())
    assert list(provenance["files"]) == [str(Path("data/run.h5").absolute())]
    assert provenance["runs"][0]["identity"] == closures.open_run("data/run.h5").identity
    os.utime("data/run.h5", (1, 1))
    code, output = verb()
    assert (code, "run.h5 has changed" in output) == (1, True)


def test_an_edited_plugin_counts_with_the_modules_that_it_imports(verb, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    Path("edited_plugin.py").write_text("from edited_helpers import SCALE")
    Path("edited_helpers.py").write_text("SCALE = 1")
    assert verb("plugins=edited_plugin.py")[0] == 0
    Path("edited_helpers.py").write_text("SCALE = 2")
    assert "Restart Python" in verb("plugins=edited_plugin.py")[1]
    monkeypatch.setattr("closures.cli.plugins._imported_digests", {})
    code, output = verb("plugins=edited_plugin.py")
    assert (code, "edited_helpers.py has changed" in output) == (1, True)


def test_an_edited_record_deletes_nothing_outside_its_directory(verb):
    verb()
    record = JobRecord.read(Path("job"))
    record.files += ["../data", "..", str(Path("data/run.h5").absolute()), "../kept.txt"]
    record.write(Path("job"))
    Path("kept.txt").write_text("mine")
    assert verb("overwrite=true")[0] == 0
    assert Path("kept.txt").exists()


def test_a_commit_can_be_interrupted_at_every_step(tmp_path, monkeypatch):
    def interrupt(function):
        def call(*args, **kwargs):
            nonlocal remaining
            if (remaining := remaining - 1) == 0:
                raise KeyboardInterrupt
            return function(*args, **kwargs)

        return call

    remaining = 0
    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, interrupt(getattr(os, name)))
    old, new = ["a", "figures/b", "stale"], ["a", "figures/b", "c"]
    for step in range(2, 100):
        directory = tmp_path / str(step)
        for root, names, text in (
            (directory, old, "old"),
            (directory / staging.STAGING, new, "new"),
        ):
            for name in names:
                write_text(root / name, text)
        JobRecord({}, "old", finished=True, files=old).write(directory)
        remaining = step
        try:
            staging.commit_staged_files(directory, JobRecord({}, "new", finished=True, files=new))
            break
        except KeyboardInterrupt:
            record = JobRecord.read(directory)
        if record.finished:
            assert {(directory / name).read_text() for name in record.files} == {record.identity}
        staging.complete_commit(directory)
        assert JobRecord.read(directory).identity == "new"
        assert read_files(directory).keys() == {*new, "job.json"}
        assert {(directory / name).read_text() for name in new} == {"new"}
    assert 8 < step < 99
