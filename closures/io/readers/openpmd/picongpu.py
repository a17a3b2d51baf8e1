"""The conventions of PIConGPU that its openPMD files do not state in the standard's terms."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from closures.io.readers.decks import read_deck_text
from closures.io.readers.openpmd.meshes import Component
from closures.io.readers.openpmd.settings import Profile, Settings
from closures.io.readers.particles import reject_selection
from closures.io.run import Species


class PIConGPUSettings(Settings):
    @cached_property
    def files(self) -> tuple[Path, ...]:
        """The job script that tbg writes, which holds the command line."""
        if self.options.deck:
            return (Path(self.options.deck),)
        return tuple(filter(Path.is_file, [self.run_root / "tbg" / "submit.start"]))

    def list_caveats(self, species: str | None) -> list[str]:
        if species != "e" or "e" in self.series.species or self.options.mass:
            return []
        return ["The species e is assumed to be electrons, since meshes state no mass (data.mass)."]

    def get_time_step(self) -> float:
        return float(self.attributes["dt"] * self.attributes["timeUnitSI"])

    def _read_periodic(self, anchor: Component) -> list[bool]:
        """`fieldBoundary` is the domain's, of which --openPMD.range can select a part."""
        script = re.sub(r"(?m)^\s*#.*", "", "".join(map(read_deck_text, self.files)))
        sizes = re.findall(r"\s(?:-g|--grid)((?:[ \t]+\d+)+)", script)
        cells = [*map(int, sizes[-1].split() if sizes else ()), 0, 0, 0]
        return [
            is_periodic and anchor.low[axis] == 0 and anchor.shape[axis] >= cells[axis]
            for axis, is_periodic in enumerate(super()._read_periodic(anchor))
        ]

    def check_meshes(self, components: Mapping[str, Component], species: str | None) -> None:
        if species and self._is_filtered(species):
            reject_selection(
                self.series.directory, f"the filter in the name {species}", self.options
            )

    def _is_filtered(self, name: str) -> bool:
        """Filtered output is named SPECIES_FILTER. A species' own name can contain _ too."""
        meshes = self.series.meshes
        if "_" not in name or any(mesh.startswith(f"{name}_all_") for mesh in meshes):
            return False
        base = name.rpartition("_")[0]
        has_base = base in self.series.species or any(m.startswith(f"{base}_all_") for m in meshes)
        # From release 0.6, the name of a derived mesh always contains its filter.
        names_filters = not re.match(r"0\.[0-5]\.", self.series.header.version)
        return has_base or (names_filters and any(m.startswith(f"{name}_") for m in meshes))

    def get_slab_thickness(self, ndim: int) -> float:
        return 1.0 if ndim == 3 else self.attributes["cell_depth"] * self.attributes["unit_length"]

    def get_external_fields(self) -> dict[str, tuple[str, Profile]]:
        if not self.attributes.get("BackgroundFieldIncluded", True):
            self._reject_external_field(
                "EB",
                f"{self.series.directory} was written with --fieldBackground.influencesDumps "
                "false (BackgroundFieldIncluded)",
            )
        return {}

    def get_species(self, name: str) -> Species | None:
        return Species(name, -1.0, 1.0) if name == "e" else super().get_species(name)

    def get_fraction(self, species: str) -> float | None:
        self.check_meshes({}, species)
        return None if "_" in species else 1.0

    def get_lags(self, species: str, stated: float) -> tuple[dict[int, float], str]:
        """The momenta are dumped half a step early, although their `timeOffset` is 0."""
        return super().get_lags(species, stated or self.get_time_step() / 2)
