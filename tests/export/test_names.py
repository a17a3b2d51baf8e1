"""Every accepted function name gives source that compiles."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import closures
from closures.errors import ParameterError
from closures.export.names import require_c_name, require_fortran_name
from closures.export.writer import export_closure
from tests.export.test_export import FORMAT_1
from tests.plasmas import make_synthetic_fields


def is_accepted(require_name, *arguments):
    try:
        require_name(*arguments)
    except ParameterError:
        return False
    return True


@pytest.mark.parametrize(
    ("suffix", "names"),
    [
        ("c", "exp double fmaxf y1 printf malloc main isnan NAN M_PI float_t class bool restrict"),
        ("f90", "exp EXP double size matmul Kind dp p_par N weights1 Activation member layer0 end"),
        ("c", f"f(){{}} 2p _p é a-b {'a' * 51}"),
    ],
)
def test_reserved_and_malformed_names_are_refused(tmp_path, suffix, names):
    closure = closures.load_closure(FORMAT_1 / "invariant.ckpt")
    for name in names.split():
        with pytest.raises(ParameterError, match=r"^name="):
            export_closure(closure, tmp_path / f"a.{suffix}", name=name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["closure", "isothermal", "Pressure", "cgl", "real_eos", "max_p", "f"]
)
def test_ordinary_names_are_accepted(name):
    assert is_accepted(require_c_name, name)
    assert is_accepted(require_fortran_name, name, "x = 1 ! the closure")


@pytest.mark.parametrize("suffix", ["c", "f90"])
def test_longest_name_compiles(assert_export_gives, tmp_path, suffix):
    closure, name = closures.load_closure(FORMAT_1 / "nn_boost.ckpt"), "a" * 50
    export_closure(closure, tmp_path / f"a.{suffix}", name=name)
    inputs = make_synthetic_fields(np.random.default_rng(0), (3,))
    inputs = {key: inputs[key] for key in closure.inputs}
    assert_export_gives(tmp_path / f"a.{suffix}", inputs, closure.predict(inputs), name=name)


@pytest.mark.skipif(not shutil.which("cc"), reason="cc is not installed")
@pytest.mark.parametrize("standard", ["c99", "gnu17"])
def test_every_accepted_identifier_of_math_h_can_name_a_function(standard):
    def run_compiler(source, *flags):
        command = ["cc", f"-std={standard}", *flags, "-x", "c", "-"]
        return subprocess.check_output(command, input=f"#include <math.h>\n{source}", text=True)

    identifiers = set(re.findall(r"\b[A-Za-z]\w*", run_compiler("", "-E", "-dD")))
    accepted = [name for name in sorted(identifiers) if is_accepted(require_c_name, name)]
    assert len(identifiers) - len(accepted) > 150
    run_compiler(
        "".join(f"void {name}(void) {{}}\n" for name in accepted), "-fsyntax-only", "-Werror"
    )
