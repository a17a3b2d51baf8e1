"""Parse an OSIRIS input deck, which is a sequence of Fortran namelists: `name { key = values }`."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from closures.errors import InputError

_STRING = r""" "[^"]*" | '[^']*' """
_TOKEN = re.compile(
    rf"""
    (?P<section>\w+) \s* \{{
    | (?P<key>\w+) \s* (?: \( \s* (?P<start>\d*) [^()=]* \) \s* )? =
    | (?: (?P<repeat>\d{{1,3}}) \* )? (?P<value> {_STRING} | [^\s,{{}}"']+ )
    | (?P<symbol>\S)
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Section:
    """`values` maps each key, in lower case, to its elements by zero-based index."""

    path: Path | None
    name: str
    values: dict[str, dict[int, str]] = field(default_factory=dict)

    def get_text(self, key: str, default: str = "", index: int = 0) -> str:
        return self.values.get(key, {}).get(index, default).strip()

    def get_choice(self, key: str, default: str = "", index: int = 0) -> str:
        return self.get_text(key, default, index).lower()

    def get_flag(self, key: str, index: int = 0) -> bool:
        return self.get_choice(key, index=index).removeprefix(".").startswith("t")

    def get_number(self, key: str, default: float = 0.0, index: int = 0) -> float:
        text = self.get_choice(key, str(default), index)
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([ed][-+]?\d+)?", text):
            raise InputError(f"{self.path}: {key} = {text:.40} in {self.name} is not a number.")
        return float(text.replace("d", "e"))


def parse_sections(path: Path, text: str) -> list[Section]:
    """Return the sections in order. As in Fortran, the last value of an element wins."""
    text = re.sub(rf"({_STRING}) | !.*", lambda match: match[1] or "", text, flags=re.VERBOSE)
    sections: list[Section] = []
    is_open, elements, index, has_value = False, dict[int, str](), 0, False
    for token in _TOKEN.finditer(text):
        if token["section"] and not is_open:
            sections.append(Section(path, token["section"].lower()))
            is_open, elements = True, {}
        elif token["key"] and is_open:
            elements = sections[-1].values.setdefault(token["key"].lower(), {})
            index, has_value = int(token["start"] or 1) - 1, False
        elif token["value"] and is_open:
            count = int(token["repeat"] or 1)
            elements |= dict.fromkeys(range(index, index + count), token["value"].strip("\"'"))
            index, has_value = index + count, True
        elif token["symbol"] == "," and is_open:
            # A comma that follows no value skips an element.
            index, has_value = index + (not has_value), False
        elif token["symbol"] == "}" and is_open:
            is_open = False
        elif is_open or token["key"]:
            line = text.count("\n", 0, token.start()) + 1
            raise InputError(
                f"{path}, line {line}: {token[0]:.40} is unexpected. Restore the run's input deck."
            )
    if is_open:
        raise InputError(f"{path} ends inside {sections[-1].name}. Restore the run's input deck.")
    if not sections:
        raise InputError(f"{path} has no section. Set data.deck to the run's input deck.")
    return sections
