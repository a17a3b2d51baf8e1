"""The settings of an OSIRIS input deck that change the meaning of the dumps."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.decks import read_deck_text
from closures.io.readers.osiris.namelist import Section, parse_sections
from closures.io.readers.osiris.reports import Header, Report

_SHAPE_ORDERS = {"linear": 1, "quadratic": 2, "cubic": 3, "quartic": 4}
_PARTICLE_SOURCES = ("cathode", "neutral", "neutral_mov_ions")
# The other algorithms of OSIRIS change the geometry, the fields or the forces.
_ALGORITHMS = ("standard", "tiles", "cuda")
_MAX_DECK_BYTES = 1 << 20


@dataclass(frozen=True)
class SectionGroup:
    """The sections of the entire deck, or those that belong to one species."""

    path: Path | None = None
    sections: Sequence[Section] = ()

    def get_section(self, name: str) -> Section:
        """Return the first section called `name`, or an empty one."""
        return next((s for s in self.sections if s.name == name), Section(self.path, name))


@dataclass(frozen=True)
class Deck(SectionGroup):
    """A run's input deck. It is empty, with `path` None, if none was found."""

    caveats: tuple[str, ...] = ()

    @classmethod
    def from_reports(cls, output: Path, reports: Sequence[Report], options: ReadOptions) -> "Deck":
        """Find, read and check the deck of `reports`, which are in the directory `output`."""
        # A restart has an edited deck, so the first and the last dump can have different checksums.
        headers = [reports[0].header, reports[0].read_header(max(reports[0].files))]
        path = Path(options.deck) if options.deck else _find_deck(output, headers)
        if path is None:
            _require_cartesian_box(output, headers[0])
            caveat = (
                f"The input deck {headers[0].deck_name} was not found, so the run is assumed to "
                "have no external field (ext_fld) and singly charged species. Set data.deck."
            )
            return cls(caveats=(caveat,))
        sections, caveats = parse_sections(path, read_deck_text(path)), []
        if headers[0].deck_checksum and not _has_checksum(path, headers):
            caveats.append(f"{path.name} was edited after the run: its CRC-32 is not the dumps'.")
        if (gamma := cls(path, sections).get_section("simulation").get_number("gamma", 1)) != 1:
            caveats.append(f"All quantities are in the frame boosted with gamma = {gamma:g}.")
        deck = cls(path, sections, tuple(caveats))
        deck._require_supported(headers[0])
        return deck

    def _require_supported(self, header: Header) -> None:
        grid = self.get_section("grid")
        for section, key, supported in (
            (grid, "coordinates", ("cartesian",)),
            (self.get_section("simulation"), "algorithm", _ALGORITHMS),
        ):
            if (value := section.get_choice(key, supported[0])) not in supported:
                raise InputError(
                    f"{self.path} sets {key} = {value}. Only {', '.join(supported)} runs are read."
                )
        cells = header.cells.tolist()
        stated = [round(grid.get_number("nx_p", count, axis)) for axis, count in enumerate(cells)]
        if stated != cells:
            raise InputError(
                f"{self.path} sets nx_p = {stated}, but the dumps have {cells} cells. "
                "Set data.deck to this run's input deck."
            )

    @property
    def particle_shape(self) -> int | None:
        default = "quadratic" if self.get_section("particles").values else ""
        return _SHAPE_ORDERS.get(self.get_section("particles").get_choice("interpolation", default))

    def get_species(self, name: str) -> SectionGroup:
        """Return the sections of the species whose dumps are in directories called `name`."""
        key = name.lower().replace(" ", "_")
        groups = (g for label, g in self._list_species() if label.lower().replace(" ", "_") == key)
        return next(groups, SectionGroup(self.path))

    def _list_species(self) -> Iterator[tuple[str, SectionGroup]]:
        """Yield each species with its name, which defaults to that of its source of particles."""
        counts, defaults = Counter[str](), list[str]()
        starts = [
            i for i, s in enumerate(self.sections) if s.name in ("species", *_PARTICLE_SOURCES)
        ]
        source: list[Section] = []
        for start, stop in zip(starts, [*starts[1:], None], strict=False):
            section = self.sections[start]
            counts[section.name] += 1
            label = f"{section.name} {counts[section.name]}"
            if section.name == "species":
                name = section.get_text("name", defaults.pop(0) if defaults else label)
                yield name, SectionGroup(self.path, [*source, *self.sections[start:stop]])
            else:
                label, source = section.get_text("name", label), [section]
                is_cathode = section.name == "cathode"
                defaults = [label] if is_cathode else [f"{label} electrons", f"{label} ions"]

    def list_source_terms(self, name: str | None) -> list[str]:
        """Return the settings under which species `name` does not obey the Vlasov equation."""
        group = self.get_species(name or "")
        species, momenta = group.get_section("species"), group.get_section("udist")
        terms = [section.name for section in group.sections if section.name in _PARTICLE_SOURCES]
        flags = ["free_stream", "rad_react"]
        if self.get_section("collisions").get_number("n_collide"):
            flags += ["if_collide", "if_like_collide"]
        terms += filter(species.get_flag, flags)
        terms += [key for key in ("push_start_time", "num_pistons") if species.get_number(key) > 0]
        terms += [key for key in ("n_accelerate", "n_q_incr") if momenta.get_number(key) > 0]
        if (pusher := species.get_choice("push_type")) in ("radcool", "exact-rr", "analytic-rr"):
            terms.append(f"push_type = {pusher}")
        return terms


def _find_deck(output: Path, headers: Sequence[Header]) -> Path | None:
    """Prefer a file with the dumps' checksum, then one with the name that they record."""
    directories = list(dict.fromkeys([output.parent, output.resolve().parent]))
    named = [path for d in directories if (path := d / headers[0].deck_name).is_file()]
    if headers[0].deck_checksum:
        others = (path for directory in directories for path in sorted(directory.glob("*")))
        for candidates in (named, others):
            if match := next((path for path in candidates if _has_checksum(path, headers)), None):
                return match
    # A deck beside another MS/ belongs to that run.
    owned = (p for p in named if not (p.parent / "MS").is_dir() or output.samefile(p.parent / "MS"))
    return next(owned, None)


def _has_checksum(path: Path, headers: Sequence[Header]) -> bool:
    try:
        if not path.is_file() or path.stat().st_size > _MAX_DECK_BYTES:
            return False
        return zlib.crc32(path.read_bytes()) in {header.deck_checksum for header in headers}
    except OSError:
        return False


def _require_cartesian_box(output: Path, header: Header) -> None:
    """The dumps of a cylindrical run differ only in that x2 starts at minus half a cell."""
    is_radial = len(header.cells) == 2 and not header.periodic[1]
    if is_radial and abs(header.low[1] / header.cell_size[1] + 0.5) < 1e-6:
        raise InputError(
            f"{output}: x2 starts at -dx2 / 2, as with coordinates = cylindrical. Only Cartesian "
            "runs are read. If it is one, set data.deck to its input deck."
        )
