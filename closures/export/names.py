"""Which function names are valid in exported C and Fortran."""

import ctypes
import re
from ctypes.util import find_library
from functools import cache

from pygments.lexers import get_lexer_by_name
from pygments.token import Name

from closures.errors import ParameterError

# Fortran limits names to 63 characters, and the module's name has a suffix.
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,49}")
# The macros and types of math.h, and names that compilers predefine. None is a library symbol.
_C_RESERVED = re.compile(
    r"(M|FP|MATH|HUGE)_\w+|S?NAN\w*|INFINITY|MAXFLOAT|\w+_t|math_errhandling|fpclassify"
    r"|signbit[fl]?|is(finite|normal|subnormal|zero|signaling|canonical|unordered|eqsig)"
    r"|is(less|greater)(equal|greater)?|pow10[fl]?|main|linux|unix|i386|alloca"
    r"|typeof(_unqual)?|and|or|not|xor|compl|bit(and|or)|(and|or|not|xor)_eq"
)
# The intrinsics of Fortran 2018 that Pygments does not list.
_FORTRAN_RESERVED = re.compile(
    r"double|size|rank|random_init|atomic_\w+|[ad]?(log10|atan2|(max|min)[01])", re.IGNORECASE
)


def require_c_name(name: str) -> None:
    """Refuse keywords of C and C++, and the functions and macros of the C library."""
    _require_identifier(name, "C", ["c", "cpp"])
    if _C_RESERVED.fullmatch(name) or any(hasattr(lib, name) for lib in _load_c_libraries()):
        _refuse(name, "The C compiler or library defines it.")


def require_fortran_name(name: str, source: str) -> None:
    """Refuse keywords, intrinsics, and the identifiers in `source`, in any letter case."""
    _require_identifier(name, "Fortran", ["fortran"])
    if _FORTRAN_RESERVED.fullmatch(name):
        _refuse(name, "It is a keyword or a built-in name of Fortran.")
    if name.lower() in re.findall(r"\w+", re.sub(r"!.*", "", source).lower()):
        _refuse(name, "The exported Fortran uses it for something else.")


def _require_identifier(name: str, language: str, lexers: list[str]) -> None:
    if not _IDENTIFIER.fullmatch(name):
        _refuse(name, "A name is a letter and up to 49 ASCII letters, digits or underscores.")
    for lexer in lexers:
        token, _ = next(get_lexer_by_name(lexer).get_tokens(f"{name} = 1;"))
        if token is not Name:
            _refuse(name, f"It is a keyword or a built-in name of {language}.")


@cache
def _load_c_libraries() -> list[ctypes.CDLL]:
    return [ctypes.CDLL(path) for path in map(find_library, ("c", "m")) if path]


def _refuse(name: str, reason: str) -> None:
    raise ParameterError.from_value("name", name, f"{reason} Use another, such as my_closure.")
