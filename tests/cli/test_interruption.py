"""Kill each verb at random moments. CLOSURES_KILL_COUNT sets how often; the default is 1."""

import json
import os
import random
import shutil
import signal
import zlib

import h5py
import pytest
import torch
import yaml
from PIL import Image

import closures
from closures.cli.main import VERBS
from tests.interruption import Trigger, execute
from tests.rollout.runs import make_perturbed_run

KILL_COUNT = int(os.environ.get("CLOSURES_KILL_COUNT", 1))
FIT = "experiment=nn_lab trainer.max_epochs=3 data.batches_per_epoch=4 data.points=40"
PIC = "problem.nx=8 problem.ny=16 problem.lx=4 problem.ly=8 problem.dt=0.25 problem.block=1"
MAP = "x.count=2 y.count=1 draws=1 problem.nx=64 problem.dumps=41 workers=1"
# For each verb: its command, and the override with which the earlier results were made.
COMMANDS = {
    "train": (f"{FIT} data.path=STORE hydra.run.dir=job", "experiment=sr_lab"),
    "evaluate": ("ckpt=INPUTS/jobs/0 hydra.run.dir=job", "data.t_end=300"),
    "rollout": (
        "ckpt=INPUTS/jobs/0 data.path=INPUTS/pic.h5 t_start=0 baselines=false out=fluid.h5 "
        "hydra.run.dir=job",
        "t_end=1",
    ),
    "map": (f"{MAP} out=job", "seed=1"),
    "simulate": (
        f"{PIC} problem.particles_per_cell=4 problem.t_end=20 out=run.h5",
        "problem.seed=7",
    ),
    "convert": ("path=STORE out=run.h5", "stride=2"),
    "export": ("ckpt=INPUTS/jobs/0 out=closure.c", "name=earlier"),
    "compare": ("path=.", "overwrite=true"),
    "inspect": ("path=STORE", "data.species=electrons"),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, synthetic_store):
    directory = tmp_path_factory.mktemp("inputs")
    closures.write_store(make_perturbed_run(times=(0, 1, 2)), directory / "pic.h5")
    for index, experiment in enumerate(("isothermal", "le")):
        overrides = (f"data.path={synthetic_store}", f"hydra.run.dir={directory}/jobs/{index}")
        closures.command("train", f"experiment={experiment}", *overrides)
    return directory


def drop_timings(value):
    if isinstance(value, dict):
        return {key: drop_timings(item) for key, item in value.items() if "seconds" not in key}
    return value


def read_result(file):
    """Read all of `file` with the library for its format, and return what must be reproducible."""
    if file.suffix == ".json":
        content = drop_timings(json.loads(file.read_bytes()))
        return None if file.name in ("job.json", "sweep.json") else content
    if file.suffix == ".ckpt":
        state = torch.load(file, weights_only=True)["state_dict"]
        return {name: str(tensor.tolist()) for name, tensor in state.items()}
    if file.suffix == ".h5":
        checksums = {}
        with h5py.File(file, locking=False) as store:
            store.visititems(
                lambda name, item: checksums.update(
                    {name: zlib.crc32(item[...].tobytes())} if hasattr(item, "shape") else {}
                )
            )
        return len(closures.open_run(file)), checksums
    if file.suffix in (".png", ".gif"):
        with Image.open(file) as image:
            return zlib.crc32(image.tobytes())
    text = file.read_text()
    if file.suffix == ".yaml":
        return yaml.safe_load(text) | {"overwrite": None}
    return text.rstrip().endswith("</html>") if file.suffix == ".html" else text


def read_results(directory):
    names = [path.relative_to(directory) for path in directory.rglob("*") if path.is_file()]
    return {
        str(name): read_result(directory / name)
        for name in names
        if not any(
            part.startswith(".") or part == "logs" or ".partial" in part for part in name.parts
        )
    }


@pytest.mark.parametrize("verb", VERBS)
def test_a_kill_loses_nothing_and_the_same_command_then_finishes(
    verb, inputs, synthetic_store, tmp_path
):
    generator, directory, template = random.Random(verb), tmp_path / "work", tmp_path / "template"
    command, earlier_override = COMMANDS[verb]
    words = [
        x.replace("INPUTS", str(inputs)).replace("STORE", str(synthetic_store))
        for x in command.split()
    ]
    arguments = [verb, *words, *["overwrite=true"] * (verb != "inspect")]
    if verb == "train":
        words = words[-2:]
    shutil.copytree(inputs / "jobs", directory) if verb == "compare" else directory.mkdir()
    first = execute([verb, *words, earlier_override], directory)
    assert first.exit_code == 0, first.output
    if verb == "compare":
        shutil.rmtree(directory / "1")
    earlier = read_results(shutil.copytree(directory, template))
    unbroken = execute(arguments, directory)
    assert unbroken.exit_code == 0, unbroken.output
    expected = read_results(directory)
    assert expected != earlier or verb == "inspect"

    for attempt in range(KILL_COUNT):
        shutil.rmtree(directory)
        # A job also resumes in a new directory, where it needs no overwrite=true.
        is_new = "job/job.json" in expected and generator.random() < 0.4
        directory.mkdir() if is_new else shutil.copytree(template, directory)
        before, typed = ({}, arguments[:-1]) if is_new else (earlier, arguments)
        number = generator.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        # Renames take microseconds, so a kill at a random time alone would never hit one.
        trigger = Trigger(number, index=generator.randrange(unbroken.change_count))
        if (attempt + list(VERBS).index(verb)) % 2:
            trigger = Trigger(number, seconds=generator.uniform(0, unbroken.seconds))
        killed = execute(typed, directory, trigger)
        assert "Traceback" not in killed.output, trigger
        may_finish = trigger.index is None or trigger.index >= killed.change_count
        assert killed.exit_code in (-number, 128 + number, *[0] * may_finish), (trigger, killed)
        found = read_results(directory)
        for name, content in before.items():
            assert found.get(name) in (content, expected.get(name)), (trigger, name)
        assert before.keys() & expected.keys() <= found.keys()
        repeated = execute(typed, directory)
        assert repeated.exit_code == 0, (trigger, repeated.output)
        assert read_results(directory) == expected, trigger


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"]])
def test_sigterm_during_a_fit_gives_a_message_and_the_fit_resumes(synthetic_store, tmp_path, sweep):
    where = "hydra.sweep.dir=job" if sweep else "hydra.run.dir=job"
    arguments = ["train", *sweep, *FIT.split(), f"data.path={synthetic_store}", where]
    plugin = tmp_path / "stop.py"
    plugin.write_text(STOPPING_CALLBACK)
    arguments += [f"plugins={plugin}", "+callbacks.stop._target_=stop.SendSigterm"]
    (directory := tmp_path / "work").mkdir()
    stopped = execute(arguments, directory)
    assert (stopped.exit_code, stopped.output.count("\n")) == (143, 1)
    assert "error: Stopped by SIGTERM" in stopped.output
    assert not list(directory.rglob("metrics.json"))
    assert execute(arguments, directory).exit_code == 0
    assert len(list(directory.rglob("metrics.json"))) == (2 if sweep else 1)


STOPPING_CALLBACK = """
import pathlib, signal, lightning

class SendSigterm(lightning.Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 1 and not pathlib.Path("sent").exists():
            pathlib.Path("sent").touch()
            signal.raise_signal(signal.SIGTERM)
"""
