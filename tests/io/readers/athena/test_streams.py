"""Directories with several streams or damaged dumps."""

import numpy as np
import pytest

from closures import open_run
from closures.errors import InputError
from closures.io.readers.athena import can_read
from tests.io.readers.athena.writers import Writer, compute_expected

pytestmark = pytest.mark.filterwarnings("error")
every_format = pytest.mark.parametrize("suffix", ["athdf", "vtk", "tab"])


@pytest.fixture
def writer(tmp_path):
    writer = Writer(tmp_path)
    writer.write_athinput()
    return writer


@every_format
def test_one_file_opens_its_stream(writer, suffix, monkeypatch):
    Writer(writer.directory, stream="other").write_series(suffix, times=[0.0, 0.5, 0.6, 0.7])
    writer.write_series(suffix)
    monkeypatch.chdir(writer.directory)
    assert open_run(writer.write_dump(suffix, 1, 0.11).name).times.tolist() == [0.0, 0.11, 0.2]


def test_unrelated_table_is_not_a_run(tmp_path):
    (tmp_path / "energies.tab").write_text("1 2\n")
    assert not can_read(tmp_path)


def test_a_renamed_file_is_a_run_of_one_dump(writer):
    path = writer.write_dump("athdf", 3, 0.4).rename(writer.directory / "Final state.ATHDF")
    assert open_run(path).times.tolist() == [0.4]


def test_the_best_stream_is_read_and_the_others_are_named(writer):
    writer.write_series("athdf")
    writer.write_series("vtk")
    Writer(writer.directory, stream="cons", conserved=True).write_series("athdf")
    Writer(writer.directory, stream="dense", omit=("vel",)).write_series("athdf", times=range(5))
    with pytest.warns(UserWarning, match=r"reading Run\.out1\.athdf.*Run\.cons\.athdf"):
        assert open_run(writer.directory).metadata["stream"] == "Run.out1.athdf"
    assert len(open_run(writer.directory, series="dense")) == 5
    assert open_run(writer.directory, series="out1.vtk").metadata["stream"] == "Run.out1.vtk"
    with pytest.raises(InputError, match=r"no stream out.*Run\.dense\.athdf"):
        open_run(writer.directory, series="out")


def test_two_runs_in_one_directory_require_series_option(writer):
    writer.write_series("athdf")
    other = Writer(writer.directory, problem="v1.5")
    other.write_series("athdf")
    other.write_athinput("athinput.other", gamma=2)
    with pytest.raises(InputError, match="several runs"):
        open_run(writer.directory)
    assert open_run(writer.directory, series="v1.5").metadata["gamma"] == 2


def test_other_files_are_ignored_and_nothing_is_written(writer):
    directory = writer.write_series("athdf")
    for name in ("._Run.out1.00001.athdf", "Run.out1.00001.athdf.xdmf", "Run.hst"):
        (directory / name).write_text("other")
    before = {path: path.stat().st_mtime_ns for path in directory.iterdir()}
    directory.chmod(0o555)
    try:
        assert len([snapshot["p"] for snapshot in open_run(directory)]) == 3
    finally:
        directory.chmod(0o755)
    assert before == {path: path.stat().st_mtime_ns for path in directory.iterdir()}


@every_format
@pytest.mark.parametrize("byte_count", [0, 100, 150, -110, -3])
def test_truncated_last_dump_is_dropped_with_a_warning(writer, suffix, byte_count):
    writer.write_series(suffix)
    path = writer.write_dump(suffix, 3, 0.3)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.warns(UserWarning, match=r"left out.*00003"):
        run = open_run(writer.directory)
    np.testing.assert_allclose(run[-1]["B"], compute_expected((12, 8), 0.2)["B"], atol=1e-5)


@every_format
def test_damage_before_the_end_is_an_error(writer, suffix):
    writer.write_series(suffix)
    path = writer.write_dump(suffix, 1, 0.11)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match=path.name):
        open_run(writer.directory)[1]["rho"]


@pytest.mark.parametrize("suffix", ["vtk", "tab"])
@pytest.mark.parametrize("deleted_blocks", ["3", "[23]"])
def test_missing_blocks_are_rejected(writer, suffix, deleted_blocks):
    for path in list(writer.write_series(suffix).glob(f"Run.block{deleted_blocks}.out1.00001.*")):
        path.unlink()
    with pytest.raises(InputError, match="00001"):
        open_run(writer.directory)[1]["rho"]


def test_missing_and_repeated_dumps_are_reported(writer):
    for number, time in [(0, 0.0), (3, 0.3), (4, 0.3)]:
        writer.write_dump("athdf", number, time)
    with pytest.warns(UserWarning) as caught:
        assert open_run(writer.directory).times.tolist() == [0.0, 0.3]
    missing, repeated = (str(warning.message) for warning in caught)
    assert "lacks 2 of its dumps, the first being number 1" in missing
    assert "00004.athdf repeats Run.out1.00003.athdf" in repeated


def test_dumps_of_an_older_run_are_rejected(writer):
    writer.write_series("athdf", times=[0.0, 0.2, 0.1])
    with pytest.raises(InputError, match=r"00002.*older run"):
        open_run(writer.directory)


def test_a_dump_on_another_grid_is_refused(writer):
    writer.write_series("athdf")
    Writer(writer.directory, root=(12, 16, 1)).write_dump("athdf", 1, 0.1)
    with pytest.raises(InputError, match=r"00001.*grid"):
        open_run(writer.directory)[1]["rho"]
