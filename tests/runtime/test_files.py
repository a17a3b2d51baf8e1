from pathlib import Path

import pytest

from closures import InputError
from closures.runtime.files import open_output_file, refuse_overwrite
from closures.runtime.hashing import compute_file_signatures


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/run.h5").write_text("input")
    Path("symlink.h5").symlink_to("data/run.h5")
    Path("hardlink.h5").hardlink_to("data/run.h5")
    Path("linked").symlink_to("data")
    return tmp_path / "data/run.h5"


@pytest.mark.parametrize(
    "spelling", ["data/run.h5", "symlink.h5", "hardlink.h5", "linked/run.h5", "new/../data/run.h5"]
)
def test_an_input_is_never_replaced(source, spelling):
    for output, inputs in ((Path(spelling), [source]), (source, [Path(spelling)])):
        with pytest.raises(InputError, match="is an input"), open_output_file(output, True, inputs):
            pass
    assert source.read_text() == "input"


def test_other_files_are_replaced_only_on_request(source):
    Path("copy.h5").write_text("input")
    with pytest.raises(InputError, match="overwrite=true"):
        refuse_overwrite(Path("new/../copy.h5"), False, [source])
    with open_output_file(Path("copy.h5"), True, [source]) as temporary:
        temporary.write_text("new")
        assert Path("copy.h5").read_text() == "input"
    assert Path("copy.h5").read_text() == "new"


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(source):
    with pytest.raises(KeyboardInterrupt), open_output_file(source, True) as temporary:
        temporary.write_text("partial")
        raise KeyboardInterrupt
    assert [file.read_text() for file in source.parent.iterdir()] == ["input"]


def test_signatures_follow_symlinks(source):
    before = compute_file_signatures([Path("symlink.h5"), Path("linked/run.h5")])
    source.write_text("longer input")
    after = compute_file_signatures([Path("symlink.h5"), Path("linked/run.h5")])
    assert [entry[0] for entry in (*before.values(), *after.values())] == [5, 5, 12, 12]
