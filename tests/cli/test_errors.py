"""Settings as people type them: each mistake gets one line that names its key or file."""

from pathlib import Path

import pytest

from closures.cli.main import VERBS
from closures.runtime.files import write_bytes
from tests.plasmas import read_metrics

HEADER = "# @package _global_\n"
BODY = "defaults:\n  - cgl\n\ndata:\n  t_max: 150\n"


def assert_one_line(result, message):
    code, output = result
    assert (code, len(output.splitlines())) == (1, 1), output
    assert message in output


@pytest.fixture
def run_experiment(cli, synthetic_store):
    def run(text, encoding="utf-8", suffix=".yaml"):
        write_bytes(Path(f"conf/experiment/mine{suffix}"), text.encode(encoding))
        arguments = ("experiment=mine", f"data.path={synthetic_store}", "hydra.run.dir=job")
        return cli("train", "--config-dir", "conf", *arguments)

    return run


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("t_max=100", "t_max is not a key. Did you mean data.t_max?"),
        ("+t_max=100", "t_max is not a known key. Did you mean data.t_max?"),
        ("data.tmax=3", "Did you mean data.t_max?"),
        ("+logger.colour=1", "logger.colour is not a known key"),
        ("logger=null", "logger=null is not valid. Choose one of: csv, tensorboard, wandb."),
        ("plugins=3", "plugins: 3 is not a Python file"),
        ("overwrite=perhaps", "overwrite=perhaps is not valid. It must be true or false."),
        ("direction=up", "direction=up is not valid"),
        ("data.t_max=1,2", "data.t_max=1,2 has several values. Add -m"),
        ("data.t_max=[1", "data.t_max=[1 cannot be parsed"),
        ("data.t_max=${nothing}", "data.t_max: Interpolation key 'nothing' not found."),
        ("data.t_max=???", "data.t_max is required"),
        ("data.transforms.first=3", "A key ends in .first, but its parent is a list"),
        ("model.closure._target_=mine.Closure", "model.closure._target_=mine.Closure is not valid"),
        ("model.closure.target=3", "model.closure.target=3 is not valid"),
        ("hydra.run.dir=null", "hydra.run.dir=null is not valid"),
        ("--config-dir=nowhere", "nowhere is not a directory"),
    ],
)
def test_invalid_overrides_are_named(cli, synthetic_store, override, message):
    words = ("experiment=cgl", f"data.path={synthetic_store}", override)
    assert_one_line(cli("train", *words), message)


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_refuses_an_unknown_top_level_key(cli, verb):
    required = {"export": ["ckpt=a", "out=a.c"], "simulate": ["out=a.h5"]}.get(verb, [])
    assert_one_line(cli(verb, "+colour=1", *required), "colour is not a known key")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + BODY.replace("data:", "Data:"), "Data is not a known key. Did you mean data?"),
        (HEADER + BODY.replace("defaults", "Defaults"), "Did you mean defaults?"),
        (HEADER + BODY + "t_max: 100\n", "Did you mean data.t_max?"),
        (HEADER + BODY.replace("  t_max", "\tt_max"), "mine.yaml, line 6"),
        (HEADER + BODY + "data:\n  p0: 1\n", "mine.yaml, line 7: found duplicate key data"),
        (HEADER + BODY.replace("t_max: ", "t_max:"), "with a space after the colon"),
        (HEADER + BODY + "logger: wandb\n", "'- override /logger: NAME'"),
        (HEADER + "- cgl\n", "mine.yaml is not a mapping"),
        (HEADER + "seed: 1\n", "No model is chosen"),
        (HEADER + "defaults:\n  - cgll\n", "Could not load 'experiment/cgll'"),
    ],
)
def test_invalid_experiment_files_are_named(run_experiment, text, message):
    assert_one_line(run_experiment(text), message)


def test_other_encodings_and_suffixes_are_named(run_experiment):
    assert_one_line(run_experiment(HEADER + BODY, suffix=".yml"), "end in .yaml")
    assert_one_line(run_experiment(HEADER + BODY, "utf-16"), "mine.yaml is not UTF-8")


def test_an_experiment_may_have_crlf_blank_lines_variables_and_a_tilde(
    run_experiment, cli, synthetic_store, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    text = "\n" + HEADER + BODY.replace("150", "${cut}") + "cut: 150\n"
    assert run_experiment(text.replace("\n", "\r\n"))[0] == 0
    words = ("experiment=cgl", f"data.path={synthetic_store}", "data.t_max=150")
    assert cli("train", *words, "hydra.run.dir=~/fit")[0] == 0
    assert cli("train", "-m", *words, "hydra.sweep.dir=~/sweep")[0] == 0
    directories = [tmp_path / "job", tmp_path / "home/fit", *tmp_path.glob("home/sweep/cgl*")]
    errors = [read_metrics(directory)["heldout/mae_p_par"] for directory in directories]
    assert errors == [errors[0]] * 3
    assert not Path("~").exists()


@pytest.mark.parametrize(
    "header", ["\ufeff" + HEADER, "# Mine, é.\n" + HEADER, "---\n" + HEADER, "# @author A B\n", ""]
)
def test_an_experiment_applies_whatever_precedes_its_header(cli, header):
    write_bytes(Path("conf/experiment/mine.yaml"), (header + BODY).encode())
    for option in (["--cfg", "job"], ["--help"]):
        code, output = cli("train", "--config-dir", "conf", "experiment=mine", *option)
        assert (code, "\n  t_max: 150\n" in output, "\nexperiment:\n" in output) == (0, True, False)


def test_running_out_of_memory_gives_one_line(cli, monkeypatch):
    monkeypatch.setattr("closures.cli.commands.compare.find_jobs", lambda _: bytearray(2**60))
    assert_one_line(cli("compare", "."), "Out of memory. Raise the memory limit")
