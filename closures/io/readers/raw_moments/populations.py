"""Merge the populations of one kind of particle, such as current-sheet and background electrons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from closures.io.options import ReadOptions
from closures.io.readers.species import choose_species
from closures.io.run import Species


@dataclass(frozen=True)
class SpeciesChoice:
    """`members` name the populations whose raw moments add up to those of the species `name`.

    `groups` holds the members of every species. No population belongs to two of them.
    """

    name: str
    groups: Mapping[str, tuple[str, ...]]

    @property
    def members(self) -> tuple[str, ...]:
        return self.groups[self.name]

    @property
    def other_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.groups if name != self.name)

    def list_species(self, chosen: Species, known: Mapping[str, Species]) -> tuple[Species, ...]:
        """Return `chosen` and each other species whose populations are `known`."""
        others = [name for name in self.other_names if self.groups[name][0] in known]
        return chosen, *(replace(known[self.groups[name][0]], name=name) for name in others)


def choose_populations(
    source: Path,
    names: Sequence[str],
    known: Mapping[str, Species],
    options: ReadOptions,
    name_group: Callable[[Sequence[str]], str],
) -> SpeciesChoice:
    """Select the species of `options`, by default the electrons.

    Those of the populations `names` that are `known` to have equal charge and mass form one
    species, which `name_group` names. If `options.species` names one of them, none are merged.
    """
    kinds: dict[object, list[str]] = {}
    for name in names:
        key = (known[name].charge, known[name].mass) if name in known else name
        kinds.setdefault(key, []).append(name)
    merged = {name_group(members): tuple(members) for members in kinds.values()}
    electrons = [name_group(members) for key, members in kinds.items() if key == (-1, 1)]
    candidates = [*merged, *names] if options.species is not None else list(merged)
    chosen = choose_species(source, candidates, options.species, electrons)
    assert chosen is not None
    return SpeciesChoice(chosen, merged if chosen in merged else {name: (name,) for name in names})
