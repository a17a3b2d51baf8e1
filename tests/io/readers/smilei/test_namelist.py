"""Constant arguments of a namelist are found, and nothing in it is executed."""

import pytest

from closures.errors import InputError
from closures.io.readers.smilei.namelist import Namelist


@pytest.fixture
def read_masses(tmp_path):
    def read(text):
        (tmp_path / "smilei.py").write_bytes(text.encode())
        blocks = Namelist.from_file(tmp_path / "smilei.py").list_numbered("Species")
        return [block.get("mass", int | float) for block in blocks]

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import math\nr = 5\nSpecies(mass=r**2 * math.cos(0))", [25]),
        ("\ufeffm = 2\r\n\r\nm *= 3\r\nSpecies(mass=m)", [6]),
        ("for n, m in [('a', 1), ('b', 9)]:\n  Species(name='s_' + n, mass=m)", [1, 9]),
        ("m = [2 * i for i in range(3)]\nm[0] = 7\nSpecies(mass=m[0] + m[2])", [11]),
        ("is_heavy = 0\nif is_heavy: Species(mass=9)\nelse: Species(mass=1)", [1]),
        ("common = dict(mass=4)\nSpecies(**common)", [4]),
        ("Species(name='a', mass=1)\nSpecies['a'].mass = 3", [3]),
        ("m = 1\ndef profile(x):\n  m = 2\nSpecies(mass=m, number_density=profile)", [1]),
        ('class Species: pass\n"""BEGINNING OF THE USER NAMELIST\n"""\nSpecies(mass=2)\n'
         '"""\n  END OF THE USER NAMELIST"""\nSpecies(mass=3)', [2]),
    ],
)  # fmt: skip
def test_constant_masses_are_found(read_masses, text, expected):
    assert read_masses(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Species(mass=compute())",
        "Species(**load())",
        "m = 1\nif compute(): m = 2\nSpecies(mass=m)",
        "m = 1\nwhile m < 9: m += 1\nSpecies(mass=m)",
        "m = [1]\nm.insert(0, 2)\nSpecies(mass=m[0])",
        "m = 1\nfrom parameters import m\nSpecies(mass=m)",
        "m = 1\nexec(open('parameters.py').read())\nSpecies(mass=m)",
        "Species(mass=1)\ndef preprocess():\n  Species[0].mass = 2",
        "Species(mass=9**9**9)",
        "Species(mass=len([0] * 10**12))",
    ],
)
def test_masses_that_need_execution_are_unknown(read_masses, text):
    assert not any(read_masses(text))


def test_species_after_a_conditional_one_have_no_known_index(read_masses):
    assert read_masses("Species(mass=1)\nif compute(): Species(mass=2)\nSpecies(mass=3)") == [1]


def test_namelist_is_not_executed(read_masses, tmp_path):
    assert read_masses(f"open({str(tmp_path / 'created')!r}, 'w')\nSpecies(mass=1)") == [1]
    assert not (tmp_path / "created").exists()


def test_nested_loops_end_at_the_node_limit(read_masses, monkeypatch):
    monkeypatch.setattr("closures.io.readers.smilei.namelist.MAX_NODE_COUNT", 2000)
    loops = "".join(f"{' ' * depth}for i in range(999):\n" for depth in range(4))
    assert read_masses(f"m = 0\n{loops}    m += 1\nSpecies(mass=m)") == []


def test_invalid_python_is_rejected_with_its_line(read_masses):
    with pytest.raises(InputError, match="line 2"):
        read_masses("m = 1\nSpecies(mass=")
