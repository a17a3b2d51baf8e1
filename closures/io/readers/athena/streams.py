"""Sort a directory's files into output streams: one per <output> block of the input file."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from warnings import warn

from closures.errors import InputError
from closures.io.hdf5 import open_hdf5

SUFFIXES = (".athdf", ".vtk", ".tab")
"""The formats, most precise and informative first."""

STEM = re.compile(r"(?P<problem>.+?)(\.block(?P<block>\d+))?\.(?P<id>[^.]+)\.(?P<number>\d{5,})")


@dataclass(frozen=True)
class Stream:
    """`dumps` maps each dump's number to its files, in order. A renamed file has no problem_id."""

    problem_id: str | None
    id: str
    suffix: str
    dumps: dict[int, list[Path]]

    @property
    def name(self) -> str:
        return ".".join(filter(None, [self.problem_id, self.id])) + self.suffix

    @property
    def first_files(self) -> list[Path]:
        return next(iter(self.dumps.values()))

    def matches(self, label: str) -> bool:
        """Return whether `label` is consecutive parts of the name, such as `out1.vtk`."""
        return f".{label}." in f".{self.name}."

    def __contains__(self, path: Path) -> bool:
        return any(path in files for files in self.dumps.values())


def can_read(path: Path) -> bool:
    if not path.is_dir():
        return _is_dump(path) and not _is_athenak(path)
    # Other programs write .vtk and .tab files too, so in a directory the names must be Athena++'s.
    dumps = filter(_is_dump, path.iterdir())
    named = (d for d in dumps if d.suffix.lower() == ".athdf" or STEM.fullmatch(d.stem))
    return (first := min(named, default=None)) is not None and not _is_athenak(first)


def _is_athenak(path: Path) -> bool:
    """AthenaK's converter writes .athdf too, with other variables and the input in `Header`."""
    if path.suffix.lower() == ".athdf":
        with suppress(InputError), open_hdf5(path) as file:
            return "Header" in file.attrs
    return False


def find_streams(directory: Path, suffixes: Sequence[str] = SUFFIXES) -> list[Stream]:
    """Group the files named PROBLEM[.blockN].ID.NUMBER with one of `suffixes`."""
    found: dict[tuple[str | None, str, str], list[tuple[int, int, Path]]] = defaultdict(list)
    for path in sorted(path for path in directory.iterdir() if _is_dump(path, suffixes)):
        suffix = path.suffix.lower()
        if parts := STEM.fullmatch(path.stem):
            entry = (int(parts["number"]), int(parts["block"] or 0), path)
            found[parts["problem"], parts["id"], suffix].append(entry)
        else:
            found[None, path.stem, suffix].append((0, 0, path))
    streams = []
    for key, entries in found.items():
        dumps: dict[int, list[Path]] = {}
        for number, _, path in sorted(entries):
            dumps.setdefault(number, []).append(path)
        streams.append(Stream(*key, dumps))
    return streams


def choose_stream(
    path: Path, streams: Sequence[Stream], label: str | None, rank: Callable[[Stream], Any]
) -> Stream:
    """Return the stream of highest `rank` that matches `label`, or else contains `path`."""
    directory = path if path.is_dir() else path.parent
    if label is not None:
        candidates = [stream for stream in streams if stream.matches(label)]
    else:
        candidates = [stream for stream in streams if path == directory or path in stream]
    if not candidates or len({stream.problem_id for stream in candidates} - {None}) > 1:
        cause = "holds several runs" if candidates else f"has no stream {label}"
        raise InputError(
            f"{directory} {cause}. Give the path of one dump, or set data.series to one of: "
            f"{', '.join(stream.name for stream in streams)}."
        )
    if len(candidates) == 1:
        return candidates[0]
    best = max(candidates, key=rank)
    if label is None:
        others = ", ".join(stream.name for stream in candidates if stream is not best)
        warn(f"{directory}: reading {best.name}. Set data.series to read {others}.", stacklevel=2)
    return best


def _is_dump(path: Path, suffixes: Sequence[str] = SUFFIXES) -> bool:
    # Hidden files include the "._" companions that macOS leaves on other file systems.
    return path.suffix.lower() in suffixes and not path.name.startswith(".")
