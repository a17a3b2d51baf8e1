"""The settings of a WarpX run that change the meaning of its openPMD files."""

from collections.abc import Mapping
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.readers import si
from closures.io.readers.expressions import ExpressionError
from closures.io.readers.openpmd.meshes import Component
from closures.io.readers.openpmd.series import Dump
from closures.io.readers.openpmd.settings import Profile, Settings
from closures.io.readers.openpmd.warpx_external import list_profiles
from closures.io.readers.openpmd.warpx_inputs import (
    USED_INPUTS,
    Inputs,
    list_input_files,
)
from closures.io.readers.openpmd.warpx_momenta import find_lagging_steps
from closures.io.readers.openpmd.warpx_window import reconstruct_corner
from closures.io.readers.particles import reject_selection
from closures.io.run import Species

# The charge in e and the mass in electron masses of the light values of `species_type`.
_SPECIES_TYPES = {
    **{"electron": (-1, 1), "positron": (1, 1), "muon": (-1, 206.768), "antimuon": (1, 206.768)},
    **dict.fromkeys(("proton", "hydrogen1"), (1, 1836.15)),
    **dict.fromkeys(("deuterium", "hydrogen2"), (1, 3670.48)),
    **dict.fromkeys(("tritium", "hydrogen3"), (1, 5496.92)),
    **dict.fromkeys(("alpha", "helium4"), (2, 7294.30)),
}
_SPECIES_FLAGS = (
    *("do_not_push", "do_not_gather", "do_not_deposit", "do_field_ionization", "do_resampling"),
    *("do_classical_radiation_reaction", "do_qed_quantum_sync"),
)
_PRODUCT_KEYS = (
    "ionization_product_species",
    *("qed_breit_wheeler_ele_product_species", "qed_breit_wheeler_pos_product_species"),
)
_SPECIES_LISTS = (
    *("particles.rigid_injected_species", "particle_thermalizer.species"),
    *("qed_schwinger.ele_product_species", "qed_schwinger.pos_product_species"),
)
# For each key, the values under which the fields obey Maxwell's equations in vacuum.
_VACUUM_CHOICES = {
    "warpx.do_electrostatic": ("none", "0"),
    "algo.maxwell_solver": ("yee", "ckc", "psatd"),
    "algo.em_solver_medium": ("vacuum",),
    "algo.evolve_scheme": (
        *("explicit", "theta_implicit_em", "semi_implicit_em", "strang_implicit_spectral_em"),
    ),
    "warpx.use_hybrid_QED": ("0", "false"),
    "warpx.num_mirrors": ("0",),
    "eb2.geom_type": ("all_regular",),
    "warpx.eb_implicit_function": (),
    "fluids.species_names": (),
}


class WarpXSettings(Settings):
    @cached_property
    def inputs(self) -> Inputs:
        """The nearest inputs that do not send this series' diagnostic to another directory."""
        if self.options.deck:
            return Inputs.from_files([Path(self.options.deck)])
        for paths in filter(None, list_input_files(self.series.directories)):
            inputs = Inputs.from_files(paths)
            targets = [paths[0].parent / x for x in _list_prefixes(inputs).values()]
            existing = [target for target in targets if target.is_dir()]
            if inputs.files and (not existing or any(map(self._is_own_directory, existing))):
                return inputs
        return Inputs()

    def _is_own_directory(self, directory: Path) -> bool:
        return any(map(directory.samefile, self.series.directories))

    @cached_property
    def diagnostic(self) -> str | None:
        """The name of the diagnostic that wrote the series, or None if it is unknown."""
        prefixes, directories = _list_prefixes(self.inputs), self.series.directories
        ends = [
            n
            for n, p in prefixes.items()
            if any(d.parts[-len(p.parts) :] == p.parts for d in directories)
        ]
        named = [n for n, p in prefixes.items() if any(d.name == p.name for d in directories)]
        return next((names[0] for names in (ends, named, list(prefixes)) if len(names) == 1), None)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.inputs.files

    @property
    def run_root(self) -> Path:
        if self.diagnostic and not self.options.deck:
            target = self.files[0].parent / _list_prefixes(self.inputs)[self.diagnostic]
            if target.is_dir() and self._is_own_directory(target):
                return self.files[0].parent
        return super().run_root

    @property
    def is_time_averaged(self) -> bool:
        return self.inputs.get_choice(f"{self.diagnostic}.time_average_mode", "none") != "none"

    def require_snapshots(self) -> None:
        name, inputs = self.diagnostic, self.inputs
        # The one-dimensional radial geometries call their meshes Cartesian.
        is_radial = inputs.get_choice("geometry.dims") in ("rz", "rcylinder", "rsphere")
        if is_radial or self.series.meshes.keys() & {"Er", "Br", "jr"}:
            raise InputError(
                f"{self.series.directory} is of a cylindrical or spherical run (geometry.dims). "
                "Only Cartesian runs are read."
            )
        if name is None and _list_prefixes(inputs):
            raise InputError(
                f"{inputs.names}: no file_prefix of diagnostics.diags_names ends in "
                f"{self.series.directory.name}, so the settings of these dumps are unknown. "
                "Restore the name of the directory, or set data.deck to their inputs."
            )
        for key, values in (
            ("diag_type", ("backtransformed", "boundaryscraping")),
            ("time_average_mode", ("fixed_start",)),
        ):
            if inputs.get_choice(f"{name}.{key}") in values:
                raise InputError(
                    f"{inputs.names} sets {name}.{key} = {inputs.get_words(f'{name}.{key}')[0]}, "
                    "whose dumps are not snapshots of the run. Give a Full diagnostic."
                )

    def list_caveats(self, species: str | None) -> list[str]:
        inputs, caveats = self.inputs, []
        if not inputs.files:
            caveats.append(
                f"No {USED_INPUTS} was found, so the run is assumed to have no external field on "
                "the particles and no filter on the dumps. Set data.deck."
            )
        if self.is_time_averaged:
            caveats.append(
                "The meshes are means over the steps before each dump (time_average_mode)."
            )
        if (gamma := inputs.get_number("warpx.gamma_boost", 1)) != 1:
            caveats.append(f"All quantities are in the frame of warpx.gamma_boost = {gamma:g}.")
        if self._is_refined:
            caveats.append(
                "With amr.max_level above 0, only the base level of E and B is read, and every "
                "moment comes from the particles."
            )
        return caveats

    def list_source_terms(self, species: str | None) -> list[str]:
        inputs = self.inputs
        terms = [
            key
            for key, ideal in _VACUUM_CHOICES.items()
            if inputs.get_choice(key) not in ("", *ideal)
        ]
        terms += filter(inputs.get_flag, [f"{species}.{flag}" for flag in _SPECIES_FLAGS])
        lists = [
            *_SPECIES_LISTS,
            *map(".".join, product(inputs.get_words("particles.species_names"), _PRODUCT_KEYS)),
        ]
        lists += map(
            ".".join,
            product(
                inputs.get_words("collisions.collision_names"),
                ("species", "product_species", "ionization_species"),
            ),
        )
        terms += [key for key in lists if species in inputs.get_words(key)]
        sources = [f"{species}.{name}" for name in inputs.get_words(f"{species}.injection_sources")]
        styles = [f"{prefix}.injection_style" for prefix in (species, *sources)]
        return terms + [key for key in styles if inputs.get_choice(key) == "nfluxpercell"]

    def _read_periodic(self, anchor: Component) -> list[bool]:
        """`fieldBoundary` says reflecting for periodic runs, so the inputs decide."""
        inputs, ndim = self.inputs, len(anchor.axes)
        words = inputs.get_words("boundary.field_lo") or inputs.get_words("geometry.is_periodic")
        flags = np.array([word.lower() in ("periodic", "1") for word in words], bool)
        corners = (f"{self.diagnostic}.diag_{end}" for end in ("lo", "hi"))
        if len(flags) == ndim and any(map(inputs.get_words, corners)):
            low, high = (inputs.get_numbers(f"geometry.prob_{end}", ndim) for end in ("lo", "hi"))
            flags &= (high - low) / anchor.spacing < anchor.shape + 0.25 / self._get_ratio(ndim)
        return flags.tolist()

    def _get_ratio(self, ndim: int) -> np.ndarray:
        return self.inputs.get_numbers(f"{self.diagnostic}.coarsening_ratio", ndim, 1)

    def get_corner(self, dump: Dump, component: Component) -> np.ndarray:
        if not self.inputs.get_flag("warpx.do_moving_window"):
            return component.low
        return reconstruct_corner(self.inputs, str(self.diagnostic), dump, component)

    def check_meshes(self, components: Mapping[str, Component], species: str | None) -> None:
        for slot, component in components.items():
            if self._is_refined and slot[0] not in "eb":
                raise InputError(
                    f"{self.series.directory}: with amr.max_level above 0, {component.mesh} lacks "
                    "the particles of the refined regions. Unset data.names, and dump particles."
                )
            key = f"{self.diagnostic}.particle_fields.{component.mesh.removesuffix(f'_{species}')}"
            if self.inputs.get_words(f"{key}.filter(x,y,z,ux,uy,uz)"):
                reject_selection(self.inputs.names, f"{key}.filter", self.options)
            is_sum = self.inputs.get_words(f"{key}.do_average") and not self.inputs.get_flag(
                f"{key}.do_average"
            )
            if self.inputs.get_words(f"{key}(x,y,z,ux,uy,uz)") and bool(is_sum) != (
                slot == "weights"
            ):
                raise InputError(
                    f"{self.inputs.names}: by {key}.do_average, {component.mesh} is a "
                    f"{'sum' if is_sum else 'mean'} over particles, which does not fit the slot "
                    f"{slot}. Only data.names.weights takes a sum."
                )

    def has_valid_density(self, species: str) -> bool:
        return not (self._is_refined or self.inputs.get_flag(f"{species}.do_not_deposit"))

    @cached_property
    def _is_refined(self) -> bool:
        """Then the moments on the base level lack the particles of the refined regions."""
        return any(mesh.endswith("_lvl1") for mesh in self.series.meshes)

    def get_weighted_volume(self, component: Component) -> float:
        """`coarsening_ratio` samples the cells of the simulation, and does not add them."""
        return float(np.prod(component.spacing / self._get_ratio(len(component.axes))))

    def get_external_fields(self) -> dict[str, tuple[str, Profile]]:
        inputs, fields = self.inputs, dict[str, tuple[str, Profile]]()
        if inputs.get_words("lattice.elements"):
            self._reject_external_field("EB", f"{inputs.names} sets lattice.elements")
        for letter in "EB":
            try:
                fields |= list_profiles(inputs, letter, self.is_time_averaged)
            except ExpressionError as error:
                self._reject_external_field(letter, f"{inputs.names}: {error}")
        return fields

    def get_species(self, name: str) -> Species | None:
        inputs = self.inputs
        kind = inputs.get_choice(f"{name}.species_type")
        if not (kind or inputs.get_words(f"{name}.mass")):
            return super().get_species(name)
        charge, mass = _SPECIES_TYPES.get(kind, (0, 0))
        charge_si = inputs.get_number(f"{name}.charge", charge * si.ELEMENTARY_CHARGE)
        mass_si = inputs.get_number(f"{name}.mass", mass * si.ELECTRON_MASS)
        values = charge_si / si.ELEMENTARY_CHARGE, mass_si / si.ELECTRON_MASS
        return Species(name, *map(si.round_significant, values)) if all(values) else None

    def find_ionisation_setting(self, species: str) -> str | None:
        key = f"{species}.do_field_ionization"
        return key if self.inputs.get_flag(key) else None

    def get_fraction(self, species: str) -> float | None:
        if self.diagnostic is None:
            return None
        inputs, prefix = self.inputs, f"{self.diagnostic}.{species}"
        if inputs.get_words(key := f"{prefix}.plot_filter_function(t,x,y,z,ux,uy,uz)"):
            reject_selection(inputs.names, key, self.options)
        stride = inputs.get_number(f"{prefix}.uniform_stride") or 1
        return inputs.get_number(f"{prefix}.random_fraction", 1) / stride

    def get_lags(self, species: str, stated: float) -> tuple[dict[int, float], str]:
        steps, caveat = find_lagging_steps(
            self.inputs, self.series, species, self.options.momentum_lag
        )
        return {
            step: (step in steps) * (self.get_time_step() or 0) / 2 for step in self.series.dumps
        }, caveat


def _list_prefixes(inputs: Inputs) -> dict[str, Path]:
    """Return the output directory of each openPMD diagnostic."""
    return {
        name: Path((inputs.get_words(f"{name}.file_prefix") or [f"diags/{name}"])[0])
        for name in inputs.get_words("diagnostics.diags_names")
        if inputs.get_choice(f"{name}.format") == "openpmd"
    }
