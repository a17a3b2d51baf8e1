"""Gamma and the boundaries come from options or the input file, and have no defaults."""

import pytest

from closures import open_run
from closures.errors import InputError
from tests.io.readers.athena.writers import GAMMA, Writer

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def writer(tmp_path):
    writer = Writer(tmp_path, conserved=True)
    writer.write_series("athdf", times=[0.0])
    return writer


def test_without_an_input_file_nothing_is_assumed(writer):
    with pytest.warns(UserWarning, match=r"data\.periodic"):
        run = open_run(writer.directory)
    assert run.periodic == (False, False)
    assert "gamma" not in run.metadata
    with pytest.raises(InputError, match=r"data\.gamma"):
        run[0]["p"]


def test_options_override_the_input_file(writer):
    writer.write_athinput(gamma="5/3", bc=["misspelt"] * 3)
    run = open_run(writer.directory, gamma=2, periodic=[False, True])
    assert (run.metadata["gamma"], run.periodic) == (2, (False, True))


def test_the_input_file_of_another_problem_is_not_used(writer):
    Writer(writer.directory, problem="Other").write_athinput()
    assert "gamma" not in open_run(writer.directory, periodic=[True, True]).metadata


def test_input_files_must_agree(writer):
    writer.write_athinput("athinput.a")
    writer.write_athinput("b.athinput")
    assert open_run(writer.directory).metadata["gamma"] == GAMMA
    writer.write_athinput("b.athinput", gamma=2)
    with pytest.raises(InputError, match=r"disagree on hydro/gamma.*data\.gamma"):
        open_run(writer.directory)


def test_an_input_file_for_another_mesh_is_reported(writer):
    Writer(writer.directory, root=(64, 64, 1)).write_athinput()
    with pytest.warns(UserWarning, match=r"\(64, 64, 1\).*\(12, 8, 1\)"):
        open_run(writer.directory)


@pytest.mark.parametrize("gamma", ["5/3", "1,4", "", "1.0", "nan"])
def test_a_bad_gamma_is_refused(writer, gamma):
    writer.write_athinput(gamma=gamma)
    with pytest.raises(InputError, match="athinput: gamma="):
        open_run(writer.directory)


def test_tables_of_a_curvilinear_run_are_refused(tmp_path):
    writer = Writer(tmp_path)
    with writer.write_athinput().open("a") as file:
        file.write("<comment>\nconfigure = -b --coord=cylindrical\n")
    with pytest.raises(InputError, match="cylindrical"):
        open_run(writer.write_series("tab"))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t").replace("\n", " \n\n  "),
        lambda text: text.upper().replace("RUN", "Run"),
        lambda text: text.replace("<hydro>", "<hydro>\ngamma = 3\n# gamma = 4"),
        lambda text: text + "<par_end>\n<hydro>\ngamma = 3\n",
    ],
)
def test_resaved_input_file_reads_the_same(writer, resave):
    path = writer.write_athinput()
    path.write_bytes(resave(path.read_text()).encode())
    run = open_run(writer.directory)
    assert (run.metadata["gamma"], run.periodic) == (GAMMA, (True, False))
