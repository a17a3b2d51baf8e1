import os
from pathlib import Path

import pytest
from hypothesis import settings

# Parallel test workers already use every core, and spinning BLAS threads slow them severalfold.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The directory of unpacked reference data."""
    directory = os.environ.get("CLOSURES_REFERENCE_DATA")
    if not directory:
        pytest.skip("CLOSURES_REFERENCE_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `closures ARGUMENTS` in this process, in `tmp_path`. Return (exit code, output)."""
    from closures.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["closures", *map(str, arguments)])
        capsys.readouterr()
        try:
            main()
            code = 0
        except SystemExit as stop:
            code = stop.code or 0
        printed = capsys.readouterr()
        if isinstance(code, str):
            return 1, printed.out + printed.err + code
        return code, printed.out + printed.err

    return run_command


@pytest.fixture(scope="session")
def synthetic_store(tmp_path_factory):
    """A store of the synthetic plasma, in a directory with an awkward name."""
    from tests.plasmas import write_synthetic_store

    return write_synthetic_store(
        tmp_path_factory.mktemp("synthetic") / "my runs, é" / "synthetic.h5"
    )


@pytest.fixture
def train(cli, synthetic_store, tmp_path):
    """Train briefly on the synthetic plasma, and return the output directory."""

    def run(experiment, *overrides, path=synthetic_store, directory="run", epochs=2):
        neural = experiment.startswith(("nn_", "invariant", "nonlocal", "sr_invariant"))
        code, output = cli(
            "train",
            f"experiment={experiment}",
            f"data.path={path}",
            f"hydra.run.dir={tmp_path / directory}",
            *([f"trainer.max_epochs={epochs}", "data.batches_per_epoch=8"] if neural else []),
            *overrides,
        )
        assert code == 0, output
        run.output = output
        return tmp_path / directory

    return run


@pytest.fixture(scope="session")
def checkpoint_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("trained"), {}


@pytest.fixture
def trained(train, checkpoint_cache):
    """Return the checkpoint of a brief fit, which is shared by the tests that only read it."""
    root, directories = checkpoint_cache

    def get_checkpoint(*arguments):
        if arguments not in directories:
            directories[arguments] = train(*arguments, directory=root / str(len(directories)))
        return directories[arguments] / "checkpoints/last.ckpt"

    return get_checkpoint
