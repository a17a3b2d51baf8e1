import errno
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from tests.plasmas import read_metrics


def test_a_bare_first_word_is_the_verbs_main_key(cli, synthetic_store, tmp_path):
    assert cli("train", synthetic_store, "experiment=cgl", "hydra.run.dir=a")[0] == 0
    assert cli("evaluate", "a", "hydra.run.dir=b")[0] == 0
    first, again = (read_metrics(tmp_path / name)["heldout/mae_p_par"] for name in "ab")
    assert first == again
    assert cli("export", "a", "out=a.c")[0] == 0
    assert cli("simulate", "brio_wu", "problem.nx=16", "out=a.h5")[0] == 0


@pytest.mark.parametrize(
    "keys",
    [
        ["data.names.u=w", "data.spacing.t=2", "data.spacing.x=3"],
        ["+data.names.u=w", "+data.spacing={t:2,x:3}"],
        ["data.names={u:w}", "data.spacing={t:2,x:3}"],
    ],
)
def test_entries_of_mappings_need_no_plus(cli, keys):
    np.savez("a.npz", w=np.ones((4, 5)))
    code, said = cli("inspect", "a.npz", "data.axes=[t,x]", *keys)
    assert (code, "quantities  u" in said, "from 0 to 12 by 3" in said) == (0, True, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["convert", "a.h5", "b.h5"], "b.h5 has no key"),
        (["train", "-m", "cgl"], "cgl has no key"),
        (["train", "--data.path", "a.h5"], "Give it as data.path=VALUE"),
        (["evaluate", "--ckpt=a"], "Give it as ckpt=VALUE"),
    ],
)
def test_other_conventions_get_the_right_form(cli, words, message):
    code, said = cli(*words)
    assert (code, message in said, len(said.splitlines())) == (1, True, 1)


def test_the_version(cli):
    assert cli("--version") == (0, f"closures {version('closures')}\n")


def test_an_unwritable_file_is_named_with_a_remedy(cli, trained, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    checkpoint = trained("cgl")
    monkeypatch.setattr(Path, "write_text", refuse)
    code, said = cli("export", checkpoint, "out=a.c")
    assert (code, said.startswith("error: a.c: Permission denied. If that is")) == (1, True)
