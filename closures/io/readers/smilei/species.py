"""Name the species of Smilei's diagnostics, and find their charges and masses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from closures.errors import InputError
from closures.io.options import ReadOptions
from closures.io.readers.raw_moments.populations import SpeciesChoice, choose_populations
from closures.io.readers.smilei.diagnostics import NAMELIST, Binning, Fields
from closures.io.readers.smilei.namelist import Block, Namelist
from closures.io.readers.species import get_known_species, get_stated_species
from closures.io.run import Species


@dataclass(frozen=True)
class SpeciesTable:
    """`blocks` holds the namelist's species by name, and `members` those of each binning."""

    blocks: dict[str, Block]
    members: dict[Binning, frozenset[str]]
    names: list[str]
    caveats: list[str]

    @classmethod
    def from_diagnostics(
        cls, namelist: Namelist, fields: Sequence[Fields], binnings: Sequence[Binning]
    ) -> "SpeciesTable":
        numbered = namelist.list_numbered("Species")
        digit_count = len(str(len(numbered)))
        labels = [
            block.get("name", str, f"species{index:0{digit_count}}") or str(index)
            for index, block in enumerate(numbered)
        ]
        meshes = list(dict.fromkeys(name for entry in fields for name in entry.species_names))
        members, caveats = {}, []
        for binning in binnings:
            indices = binning.species_indices
            if all(0 <= index < len(labels) for index in indices):
                members[binning] = frozenset(labels[index] for index in indices)
            else:
                members[binning] = frozenset(["+".join(map(str, indices))])
        if not numbered and len(meshes) == 1 and set(members.values()) == {frozenset("0")}:
            members = dict.fromkeys(members, frozenset(meshes))
            caveats.append(f"Without {NAMELIST}, the binned species is taken to be {meshes[0]}.")
        blocks = dict(zip(labels, numbered, strict=True))
        dumped = set(meshes).union(*members.values())
        names = [name for name in dict.fromkeys([*labels, *sorted(dumped)]) if name in dumped]
        return cls(blocks, members, names, caveats)

    def choose_species(
        self, source: Path, options: ReadOptions
    ) -> tuple[SpeciesChoice, Species, tuple[Species, ...]] | None:
        """Return the populations to read, their species and all species, or None without any."""
        refused = {name: cause for name in self.names if (cause := self._find_refusal(name))}
        for name, cause in refused.items():
            if name.lower() == (options.species or "").lower():
                raise InputError(f"{source}: the species {name} is not read, because {cause}.")
        names = [name for name in self.names if name not in refused]
        if not names and options.species is None:
            return None
        known = {name: species for name in names if (species := self._get_species(name))}
        choice = choose_populations(source, names, known, options, "+".join)
        first = choice.members[0]
        if block := self.blocks.get(first):  # One of the two may be known.
            charge, mass = (block.get(key, int | float) for key in ("charge", "mass"))
            options = replace(
                options, charge=options.charge or charge or None, mass=options.mass or mass
            )
        species = get_stated_species(source, choice.name, known.get(first), options)
        return choice, species, choice.list_species(species, known)

    def _get_species(self, name: str) -> Species | None:
        if name not in self.blocks:
            return get_known_species(name)
        charge, mass = (self.blocks[name].get(key, int | float) for key in ("charge", "mass"))
        return Species(name, float(charge), float(mass)) if charge and mass else None

    def _find_refusal(self, name: str) -> str | None:
        block = self.blocks.get(name, Block("Species", {}, True))
        if block.sets("is_test"):
            return "is_test particles carry no density"
        if block.sets("ionization_model"):
            return "ionization_model changes its charge"
        for key in ("mass", "charge"):
            if block.get(key, int | float) == 0:
                return f"its {key} is 0"
        return None
