"""Parse the input file of a run, which alone records gamma, the boundaries and the physics."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf, nan
from pathlib import Path

from closures.errors import InputError
from closures.io.readers.athena.streams import Stream
from closures.io.readers.decks import list_deck_candidates, read_deck_text

BOUNDARIES = (
    *("periodic", "outflow", "reflecting", "user", "shear_periodic"),
    *("polar", "polar_wedge", "vacuum", "none", "reflect", "inflow", "diode"),
)
Parameters = Mapping[str, str]
"""Values by `block/name`, in lower case."""


@dataclass(frozen=True)
class InputFiles:
    """The input files of one run. Several files must agree on each value that is used."""

    files: Mapping[Path, Parameters]

    @classmethod
    def from_stream(cls, stream: Stream, deck: str | None) -> "InputFiles":
        """Read `deck`, or else the files beside the dumps that have `athinput` in their name."""
        if deck:
            return cls({Path(deck): parse_parameters(read_deck_text(Path(deck)).splitlines())})
        dump, files = stream.first_files[0], {}
        for directory in (dump.parent, dump.resolve().parent):
            for path in list_deck_candidates(directory, "*[aA][tT][hH][iI][nN][pP][uU][tT]*"):
                values = parse_parameters(read_deck_text(path).splitlines())
                is_other_run = stream.problem_id not in (
                    None,
                    values.get("job/problem_id", stream.problem_id),
                )
                if any(not key.startswith("/") for key in values) and not is_other_run:
                    files[path] = values
            if files:
                break
        return cls(files)

    @property
    def names(self) -> str:
        return " and ".join(map(str, self.files))

    def get_value(self, key: str, option: str = "") -> str | None:
        """Return the value of `key`. `option` is the reader option that overrides it, if any."""
        values = sorted({p[key] for p in self.files.values() if key in p})
        if len(values) > 1:
            raise InputError(
                f"{self.names} disagree on {key}: {', '.join(values)}. "
                f"Set data.deck to this run's input file{f', or set {option}' * bool(option)}."
            )
        return values[0] if values else None

    def get_number(self, key: str, option: str = "", above: float = -inf) -> float | None:
        if (text := self.get_value(key, option)) is None:
            return None
        try:
            value = float(text)
        except ValueError:
            value = nan
        if not above < value < inf:
            bound = f" above {above:g}" * (above > -inf)
            name = key.partition("/")[2]
            raise InputError(f"{self.names}: {name}={text} is not valid. Give a number{bound}.")
        return value

    def get_periodic(self, ndim: int) -> list[bool] | None:
        flags = []
        for key in [f"ix{axis + 1}_bc" for axis in range(ndim)]:
            if (kind := self.get_value(f"mesh/{key}", "data.periodic")) is None:
                return None
            if kind.lower() not in BOUNDARIES:
                raise InputError(
                    f"{self.names}: {key}={kind} is not one of {', '.join(BOUNDARIES)}. "
                    "Correct it, or set data.periodic."
                )
            flags.append(kind.lower() == "periodic")
        return flags

    def get_root_size(self) -> tuple[int, ...] | None:
        sizes = {tuple(p.get(f"mesh/nx{axis}", "") for axis in "123") for p in self.files.values()}
        if len(sizes) == 1 and all(map(str.isdecimal, size := sizes.pop())):
            return tuple(map(int, size))
        return None

    @property
    def has_configure_line(self) -> bool:
        return any("comment/configure" in values for values in self.files.values())

    def find_build_option(self, pattern: str) -> str | None:
        """Return the option in the `configure` comment that matches the regex `pattern`."""
        lines = [p["comment/configure"] for p in self.files.values() if "comment/configure" in p]
        matches = [re.search(rf"(?<!\S){pattern}(?!\S)", line, re.IGNORECASE) for line in lines]
        found = {match[0] if match else None for match in matches}
        if len(found) > 1:
            raise InputError(
                f"{self.names} disagree on {next(filter(None, found))} in their configure lines. "
                "Set data.deck to this run's input file."
            )
        return next(iter(found), None)

    def require_cartesian(self) -> None:
        """Unlike .athdf files, .vtk and .tab files do not state their coordinates."""
        if option := self.find_build_option(r"(--coord[= ](?!cartesian)\S+|-g)"):
            raise InputError(
                f"{self.names} is configured with {option}. Only Cartesian runs are read."
            )


def parse_parameters(lines: Iterable[str]) -> Parameters:
    """Parse `<block>` headings and `name = value # comment` lines. A later line wins."""
    parameters = {}
    block = ""
    for line in lines:
        text = line.partition("#")[0].strip()
        if text.startswith("<"):
            block = text[1:].partition(">")[0].strip().lower()
            if block == "par_end":
                break
        elif "=" in text:
            name, _, value = text.partition("=")
            parameters[f"{block}/{name.strip().lower()}"] = value.strip()
    return parameters
