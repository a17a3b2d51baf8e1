"""Find and parse the inputs of a WarpX run, which are in the ParmParse format of AMReX."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite, pi
from pathlib import Path
from typing import Any

import numpy as np

from closures.errors import InputError
from closures.io.readers import si
from closures.io.readers.decks import list_deck_candidates, read_deck_text
from closures.io.readers.expressions import ExpressionError, evaluate_expression

USED_INPUTS = "warpx_used_inputs"
CONSTANTS = {
    "clight": si.LIGHT_SPEED,
    "epsilon0": si.VACUUM_PERMITTIVITY,
    "hbar": 1.0545718176461565e-34,
    "kb": 1.380649e-23,
    "m_e": si.ELECTRON_MASS,
    "m_p": 1.67262192595e-27,
    "m_u": 1.66053906892e-27,
    "mu0": si.VACUUM_PERMEABILITY,
    "pi": pi,
    "q_e": si.ELEMENTARY_CHARGE,
}
# A definition, a quoted value, or a word, in which parentheses may enclose spaces.
_TOKEN = re.compile(
    r"""(?P<key>[A-Za-z_][\w.]*(?:\([\w, ]*\))?)[ \t]*=(?!=)
    | "(?P<quoted>[^"]*)" | (?P<word>(?:\([^()\n"#]*\)|[^\s"\#])+) | \#.* | (?P<end>\n)""",
    re.VERBOSE,
)
Definitions = dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class Inputs:
    """`candidates` maps each input file to its values. They must agree on each key that is used."""

    candidates: Mapping[Path, Definitions] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    _constants: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_files(cls, paths: Iterable[Path]) -> "Inputs":
        """Parse `paths`, except those that another of them includes."""
        included: dict[Path, list[Path]] = {path: [] for path in paths}
        parsed = {path: _parse_file(path, files) for path, files in included.items()}
        nested = {file for files in included.values() for file in files[1:]}
        candidates = {p: values for p, values in parsed.items() if values and p not in nested}
        return cls(candidates, tuple(dict.fromkeys(f for p in candidates for f in included[p])))

    @property
    def names(self) -> str:
        return " and ".join(map(str, self.candidates))

    def get_words(self, key: str) -> list[str]:
        first, *others = [values.get(key, []) for values in self.candidates.values()] or [[]]
        if any(other != first for other in others):
            raise InputError(f"{self.names} disagree on {key}. Set data.deck to this run's inputs.")
        return first

    def get_choice(self, key: str, default: str = "") -> str:
        return (self.get_words(key) or [default])[0].lower()

    def get_flag(self, key: str) -> bool:
        choice = self.get_choice(key, "false")
        return choice in ("true", "t") or (
            choice not in ("false", "f") and bool(self.get_number(key))
        )

    def get_number(self, key: str, default: float = 0.0) -> float:
        return self._evaluate_number(key, words) if (words := self.get_words(key)) else default

    def get_numbers(self, key: str, count: int, default: float | None = None) -> np.ndarray:
        words = self.get_words(key)
        if not words and default is not None:
            return np.full(count, default)
        if len(words) < count:
            raise InputError(
                f"{self.names}: {key} has {len(words)} values, where {count} are needed."
            )
        return np.array([self._evaluate_number(key, [word]) for word in words[:count]])

    def evaluate_key(self, key: str, variables: Mapping[str, Any]) -> np.ndarray:
        """Return the value of the expression `key`, or raise ExpressionError."""
        return self._evaluate_words(self.get_words(key), variables)

    def _evaluate_number(self, key: str, words: Sequence[str]) -> float:
        try:
            if not isfinite(value := float(self._evaluate_words(words, {}))):
                raise ExpressionError("it is not finite")
        except ExpressionError as error:
            raise InputError(f"{self.names}: {key} cannot be evaluated, because {error}.") from None
        return value

    def _evaluate_words(self, words: Sequence[str], variables: Mapping[str, Any]) -> np.ndarray:
        return evaluate_expression(
            " ".join(words),
            lambda name: variables[name] if name in variables else self._get_constant(name),
        )

    def _get_constant(self, name: str) -> Any:
        if name not in self._constants and (words := self.get_words(f"my_constants.{name}")):
            self._constants[name] = self._evaluate_words(words, {})
        return self._constants[name] if name in self._constants else CONSTANTS[name]


def list_input_files(starts: Iterable[Path]) -> list[list[Path]]:
    """Return the sets of input files at and up to two levels above `starts`, nearest first."""
    directories = [directory for start in starts for directory in (start, *start.parents[:2])]
    return [
        list_deck_candidates(parent, pattern)
        for parent in dict.fromkeys(directories)
        for pattern in (USED_INPUTS, "inputs*")
    ]


def _parse_file(path: Path, files: list[Path]) -> Definitions:
    """Return the last definition of each key. Append `path` and what it includes to `files`."""
    if path in files or len(files) > 100:
        raise InputError(f"{path} is included repeatedly through FILE. Remove the repetition.")
    files.append(path)
    text = re.sub(r"\\[ \t]*\n", " ", read_deck_text(path))
    definitions: Definitions = {}
    key, words = "", list[str]()
    for token in _TOKEN.finditer(text):
        if token["key"]:
            key, words = token["key"].replace(" ", ""), []
            definitions[key] = words
        elif token["end"] and words:
            key, words = "", []
        elif (word := token["word"] or token["quoted"]) is not None:
            words.append(word)
            if key == "FILE":
                if not (nested := path.parent / word).is_file():
                    raise InputError(
                        f"{path} includes FILE = {word}, which is missing. Restore it."
                    )
                definitions |= _parse_file(nested, files)
    return definitions
