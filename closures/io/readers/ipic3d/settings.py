"""Read the box, time step and species of a run from its settings files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite, nan
from pathlib import Path
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5
from closures.io.readers.decks import read_deck_text

SUMMARY, HDF5_SETTINGS = "SimulationData.txt", "settings.hdf"
_REQUIRED = ("lx", "ly", "lz", "nxc", "nyc", "nzc", "dt", "qom")
# The labels of SimulationData.txt, in lower case and without spaces, and their keys in a deck.
_SUMMARY_KEYS = {
    **{f"{axis}-length": (f"l{axis}",) for axis in "xyz"},
    **{f"numberofcells({axis})": (f"n{axis}c",) for axis in "xyz"},
    **dict.fromkeys(("timestep", "timestepsize(dt)"), ("dt",)),
    **dict.fromkeys(("numberofspecies", "numberofspeciesofparticles"), ("ns",)),
    "simulationdomain": _REQUIRED[:3],
    "gridresolution": _REQUIRED[3:6],
}
_SUMMARY_QOM = re.compile(r"(?:qom(?:\[.*\])?|charge-to-mass\s+ratio)\s*=\s*(\S*)")
_HDF5_KEYS = ("Lx", "Ly", "Lz", "Nxc", "Nyc", "Nzc", "Dt", "Ns", "c")


@dataclass(frozen=True)
class Settings:
    """`values` holds the text of each setting and its file, by its deck key in lower case."""

    values: Mapping[str, tuple[str, Path]]
    files: tuple[Path, ...]
    deck: Path | None = None

    def get_text(self, key: str) -> str:
        return self.values[key.lower()][0] if key.lower() in self.values else ""

    def get_numbers(self, key: str) -> list[float]:
        try:
            numbers = [float(word) for word in self.get_text(key).split()] or [nan]
        except ValueError:
            numbers = [nan]
        if not all(map(isfinite, numbers)):
            raise self._make_error(key, "numbers separated by spaces")
        return numbers

    def get_positive(self, key: str) -> float:
        value, *others = self.get_numbers(key)
        if value <= 0 or others or (key[0] == "n" and value % 1):
            raise self._make_error(key, f"one positive {'integer' if key[0] == 'n' else 'number'}")
        return value

    def is_enabled(self, key: str) -> bool:
        """Return whether `key` is set to anything but zero or false."""
        text = self.get_text(key).lower()
        return not re.fullmatch(r"|false|f|no|n|none|[-+]?[0.]+(e[-+]?\d+)?", text)

    def get_charge_to_mass_ratios(self) -> list[float]:
        """Return qom of each species. Those of test particles follow in a deck, and are omitted."""
        ratios = self.get_numbers("qom")
        count = int(self.get_positive("ns")) if "ns" in self.values else len(ratios)
        if len(ratios) < count or not all(ratios[:count]):
            raise self._make_error("qom", f"{count} non-zero numbers, one for each species")
        return ratios[:count]

    def _make_error(self, key: str, expected: str) -> InputError:
        text, path = self.values[key.lower()]
        return InputError(f"{path}: {key} = {text:.80} is not valid. Give {expected}.")


def read_settings(directory: Path, deck: str | None) -> Settings:
    """Merge SimulationData.txt, which has six digits, the deck and settings.hdf, in that order."""
    entries = {path.name.lower(): path for path in directory.iterdir()}
    summary, hdf5 = (entries.get(name.lower()) for name in (SUMMARY, HDF5_SETTINGS))
    rounded = _parse_summary(summary) if summary else {}
    exact = _read_hdf5_settings(hdf5) if hdf5 else {}
    decks = _find_decks(directory, deck, Settings(rounded | exact, ()))
    deck_path, stated = next(iter(decks.items()), (None, {}))
    files = tuple(path for path in (summary, hdf5, *decks) if path)
    settings = Settings(rounded | stated | exact, files, deck_path)
    if missing := [key for key in _REQUIRED if key not in settings.values]:
        raise InputError(
            f"{files[0] if files else directory} does not state {', '.join(missing)}. Put the "
            f"run's complete {SUMMARY} beside the dumps, or set data.deck to its input file."
        )
    return settings


def _parse_summary(path: Path) -> dict[str, tuple[str, Path]]:
    values: dict[str, str] = {}
    ratios = []
    for line in read_deck_text(path).lower().splitlines():
        label, _, text = line.partition("=")
        if found := _SUMMARY_QOM.search(line):
            ratios.append(found[1])
        elif keys := _SUMMARY_KEYS.get("".join(label.split())):
            values |= dict(zip(keys, map(str.strip, text.split("x", len(keys) - 1)), strict=False))
    values |= {"qom": " ".join(ratios)} if ratios else {}
    return {key: (text, path) for key, text in values.items()}


def _parse_deck(path: Path) -> dict[str, tuple[str, Path]]:
    """Parse `key = value # comment` lines. A later line wins."""
    lines = (line.partition("#")[0].partition("=") for line in read_deck_text(path).splitlines())
    return {key.strip().lower(): (text.strip(), path) for key, equals, text in lines if equals}


def _read_hdf5_settings(path: Path) -> dict[str, tuple[str, Path]]:
    names = {key.lower(): f"collective/{key}" for key in (*_HDF5_KEYS, "NsTestPart")}
    names |= {f"periodic{axis.lower()}": f"topology/periodic{axis}" for axis in "XYZ"}
    with open_hdf5(path) as file:
        values = {key: str(np.ravel(file[x])[0]) for key, x in names.items() if x in file}
        ratios: list[str] = []
        while (name := f"collective/species_{len(ratios)}/qom") in file:
            ratios.append(str(np.ravel(file[name])[0]))
    values |= {"qom": " ".join(ratios)} if ratios else {}
    return {key: (text, path) for key, text in values.items()}


def _find_decks(
    directory: Path, given: str | None, recorded: Settings
) -> dict[Path, dict[str, tuple[str, Path]]]:
    """Return the `given` deck, or the one that agrees with the `recorded` settings.

    Candidates are the .inp files in `directory`, then those one level up whose SaveDirName is it.
    """
    if given:
        values = _parse_deck(Path(given))
        if key := _find_disagreement(Settings(values, ()), recorded):
            raise InputError(f"data.deck={given} and {directory} disagree on {key}. Give its deck.")
        return {Path(given): values}
    resolved = directory.resolve()
    for location in (directory, resolved.parent):
        decks = {}
        for path in sorted(location.glob("[!.]*.[iI][nN][pP]")):
            # The other decks of the parent directory belong to other runs and may be invalid.
            if location is not directory and not _names_directory(path, resolved.name):
                continue
            values = _parse_deck(path)
            if key := _find_disagreement(Settings(values, ()), recorded):
                warn(f"{path} is ignored: its {key} is not that of the run.", stacklevel=2)
            else:
                decks[path] = values
        if len({str([(k, x[0]) for k, x in values.items()]) for values in decks.values()}) > 1:
            raise InputError(
                f"{' and '.join(map(str, decks))} all fit {directory}. Set data.deck to its deck."
            )
        if decks:
            return decks
    return {}


def _names_directory(deck: Path, name: str) -> bool:
    pattern = rf"(?im)^\s*SaveDirName\s*=\s*(\S*/)?{re.escape(name)}/?\s*(#|$)"
    return deck.is_file() and bool(re.search(pattern, deck.read_text("utf-8-sig", "replace")))


def _find_disagreement(deck: Settings, recorded: Settings) -> str | None:
    for key in _REQUIRED:
        if key in deck.values and key in recorded.values:
            expected, stated = recorded.get_numbers(key), deck.get_numbers(key)
            if len(stated) < len(expected) or not np.allclose(
                stated[: len(expected)], expected, rtol=1e-5, atol=0
            ):
                return key
    return None
