"""What a run writes, and when."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from closures.io.operations.resample import compute_block_mean
from closures.io.run import Grid, Species
from closures.io.store.writer import Series, StoreWriter, Variable
from closures.physics.heat_flux import compute_heat_flux, compute_third_moment
from closures.physics.moments import MOMENTS, compute_fluid_state
from closures.simulate.pic.diagnostics import compute_field_energy, deposit_moments, get_node_fields
from closures.simulate.pic.plasma import Plasma

WINDOWS = "windows"

_ELECTROMAGNETIC = (Variable("E", (3,)), Variable("B", (3,)))
_COMPONENT_SHAPES = {"n": (), "v": (3,), "P": (3, 3), "q": (3,), "Q": (10,)}


@dataclass(frozen=True)
class Output:
    """Block-averaged dumps of every species, and all moments of some on the full grid."""

    grid: Grid
    species: Sequence[Species]
    block: int
    third_moment: bool
    dump_steps: range
    window_steps: Sequence[int]
    window_species: Sequence[str]

    @property
    def last_step(self) -> int:
        return max([self.dump_steps[-1], *self.window_steps])

    @property
    def series(self) -> dict[str | None, Series]:
        fine, block = self.grid, self.block
        coarse = Grid(
            shape=tuple(n // block for n in fine.shape),
            spacing=tuple(h * block for h in fine.spacing),
            origin=tuple(np.add(fine.origin, np.multiply(fine.spacing, (block - 1) / 2))),
            periodic=fine.periodic,
        )
        shapes = [item for item in _COMPONENT_SHAPES.items() if item[0] != "Q" or self.third_moment]
        fluid = [Variable(*item, s.name) for s in self.species for item in shapes]
        layout: dict[str | None, Series] = {
            None: Series(
                coarse, len(self.dump_steps), [*fluid, *_ELECTROMAGNETIC, Variable("energy")]
            )
        }
        if self.window_steps:
            kinetic = [Variable(name, (), s) for s in self.window_species for name in MOMENTS]
            layout[WINDOWS] = Series(fine, len(self.window_steps), [*kinetic, *_ELECTROMAGNETIC])
        return layout

    def write_due(self, plasma: Plasma, writer: StoreWriter) -> None:
        """Write the dump and the window snapshot of the current step, if there are any."""
        # Rounded, so that the dump at t = 250 is not after t_max = 250.
        step, time = plasma.step, float(f"{plasma.step * plasma.dt:.12g}")
        if step in self.dump_steps:
            plasma.synchronize()
            writer.write(self.dump_steps.index(step), time, step, self._compute_dump(plasma))
        if step in self.window_steps:
            plasma.synchronize()
            writer.write(
                self.window_steps.index(step), time, step, self._compute_window(plasma), WINDOWS
            )

    def _compute_dump(self, plasma: Plasma) -> dict[str, np.ndarray]:
        values = {name: self._average(field) for name, field in get_node_fields(plasma).items()}
        energy = compute_field_energy(plasma)
        for index, species in enumerate(self.species):
            sums = deposit_moments(plasma, index, self.third_moment)
            energy += species.mass * (sums["n_gamma"] - sums["n"])
            # Moments are centred before averaging, or shear within a block would count as heat.
            fine = compute_fluid_state(sums, species.mass)
            n, flux = self._average(fine["n"]), self._average(fine["n"] * fine["v"])
            v = np.divide(flux, n, out=np.zeros_like(flux), where=n > 0)
            centred = {"P": fine["P"], "q": compute_heat_flux(sums, species.mass)}
            if self.third_moment:
                centred["Q"] = compute_third_moment(sums, species.mass)
            state = {"n": n, "v": v} | {
                name: self._average(array) for name, array in centred.items()
            }
            values |= {Variable(name, (), species.name).name: state[name] for name in state}
        return values | {"energy": self._average(energy)}

    def _compute_window(self, plasma: Plasma) -> dict[str, np.ndarray]:
        values = get_node_fields(plasma)
        for index, species in enumerate(self.species):
            if species.name in self.window_species:
                for name, moment in deposit_moments(plasma, index, third_order=True).items():
                    values[Variable(name, (), species.name).name] = moment.astype(np.float32)
        return values

    def _average(self, fine: Float[np.ndarray, "*lead x y"]) -> Float[np.ndarray, "*lead X Y"]:
        return compute_block_mean(fine, (self.block, self.block))
