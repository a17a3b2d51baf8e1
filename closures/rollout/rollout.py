"""One fluid run that starts from a snapshot of a PIC run and is compared with the later ones."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import asdict
from math import prod, sqrt
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from closures.errors import InputError, prefix_keys
from closures.io.run import Run
from closures.models.analytic import CGL, AnalyticClosure
from closures.models.base import BaseClosure
from closures.physics.quantities import PRESSURES
from closures.physics.reconnection import compute_open_flux
from closures.physics.reference_state import ReferenceState
from closures.rollout.binding import assign_closures, find_reference_states
from closures.rollout.closure_adapter import ClosureLaw
from closures.rollout.config import RolloutConfig, find_default_start, select_snapshots
from closures.rollout.metrics import RolloutResult, compute_errors, compute_observables
from closures.runtime.progress import ProgressCallback
from closures.runtime.resources import require_memory
from closures.simulate.fluid.initial import InitialCondition
from closures.simulate.fluid.moments import FiveMoments, MomentSystem
from closures.simulate.fluid.output import FrameSpool, create_frame
from closures.simulate.fluid.settings import FluidSettings
from closures.simulate.fluid.solver import FluidSolver, SolverDivergedError
from closures.simulate.fluid.spectral import SpectralGrid
from closures.training.loading import describe_range_violations

# On smaller grids a second thread costs more than it saves.
_MIN_CELLS_FOR_THREADS = 40_000
# The floats that a ten-moment step holds for each cell and species. Five moments need fewer.
_FLOATS_PER_CELL = 200


class Rollout:
    """Checks its inputs and sets up the solver. `execute` then runs it, once.

    `references` are the reference states of the species; by default they are taken from `run`.
    `compared_run` holds the snapshots of `run` from the start to the end.
    """

    def __init__(
        self,
        run: Run,
        closures: BaseClosure | Sequence[BaseClosure],
        config: RolloutConfig,
        references: Sequence[ReferenceState] | None = None,
    ) -> None:
        closures = [closures] if isinstance(closures, BaseClosure) else closures
        self.run, self.config = run, config
        if (t_start := config.t_start) is None:
            t_start = find_default_start(run, closures, config.reference)
        indices = select_snapshots(run, t_start, config.t_end)
        self.compared_run, self.initial = run.select(indices), InitialCondition(run[indices[0]])
        self.initial_flux = compute_open_flux(run[int(run.having(["B"])[0])]["B"], run.spacing)
        self.references = references or find_reference_states(
            self.initial, closures, config.reference
        )
        lightest = self.references[0]
        with prefix_keys("solver"):
            self.settings = FluidSettings.from_scales(
                _compute_skin_depth(lightest), lightest.alfven_speed, **config.solver
            )
            dtype = getattr(torch, self.settings.precision)
            self.grid = SpectralGrid(self.initial.box, self.settings.spacing, dtype, config.device)
        self.require_memory()
        self.closures = self._bind_closures(closures)
        system = self._create_system()
        with prefix_keys("solver"):
            self.solver = FluidSolver(system)
        self.state = self.initial.create_state(self.solver)

    def require_memory(self, worker_count: int = 0) -> None:
        """Refuse a grid that does not fit in memory beside `worker_count` baselines."""
        values = _FLOATS_PER_CELL * len(self.references) * prod(self.grid.shape)
        require_memory(
            f"A rollout on {self.grid.shape[0]} x {self.grid.shape[1]} cells",
            (1 + worker_count) * values * self.grid.dtype.itemsize * self.grid.k.is_cpu,
            f"Raise solver.spacing{', or set baselines=false' * bool(worker_count)}.",
        )

    @torch.inference_mode()
    def execute(
        self,
        out: Path | None = None,
        overwrite: bool = False,
        progress: ProgressCallback | None = None,
    ) -> RolloutResult:
        """Run to the last snapshot or to a divergence, and write the times reached to `out`."""
        start, rows, divergence, system = perf_counter(), [], "", self.solver.system
        own = [species == self.run.species for species in self.initial.species].index(True)
        states = self.solver.evolve(self.state, self.compared_run.times.tolist())
        with ExitStack() as stack:
            spool = out and stack.enter_context(FrameSpool.open_in(out.parent))
            if prod(self.grid.shape) < _MIN_CELLS_FOR_THREADS:
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            try:
                for pic, state in zip(self.compared_run, states, strict=True):
                    fields = state.compute_fields(self.grid)
                    frame = create_frame(system, fields, self.run.grid.shape)
                    fluid = frame | {name: frame[name][own] for name in ("n", "v", "P")}
                    row = compute_observables(fluid, pic, self.initial_flux)
                    rows.append(
                        row | compute_errors(fluid, pic) | system.compute_diagnostics(fields)
                    )
                    if spool:
                        spool.append(frame)
                    if progress:
                        progress(len(rows) / len(self.compared_run))
            except SolverDivergedError as error:
                x, y = np.add(self.run.grid.origin, error.position)
                divergence = f"{error}, x = {x:.3g}, y = {y:.3g}"
            if out and spool and rows:
                metadata = {"solver": asdict(self.settings), "blow_up": divergence}
                spool.write_store(out, self.compared_run, self.initial.species, metadata, overwrite)
        fractions, seconds = system.get_limiter_fractions(), perf_counter() - start
        return RolloutResult.from_rows(rows, divergence, fractions, seconds, self._describe())

    def _bind_closures(self, closures: Sequence[BaseClosure]) -> list[BaseClosure | None]:
        """Return a copy of each species' closure on the device, with its reference state."""
        assigned = assign_closures(closures, self.initial.species)
        if self.settings.moments == 5:
            if not closures:
                raise InputError("Five moments need a closure. Give one, or set solver.moments=10.")
            assigned = [closure or CGL() for closure in assigned]
        return [
            closure and deepcopy(closure).to(self.config.device).eval().with_reference(state)
            for closure, state in zip(assigned, self.references, strict=True)
        ]

    def _create_system(self) -> MomentSystem:
        grid = self.grid
        laws = [x and ClosureLaw(x, grid.spacing, grid.device) for x in self.closures]
        arguments = (grid, self.initial.species, self.settings, laws)
        if self.settings.moments == 5:
            return FiveMoments(*arguments)
        if not self.initial.has_pressure:
            raise InputError(
                f"{self.run.source} lacks P of a species at t = {self.initial.snapshot.time:g}, "
                "which solver.moments=10 starts from. Use solver.moments=5, or another t_start."
            )
        # Imported here because five moments do not need Numba.
        from closures.simulate.fluid.ten_moments import TenMoments, create_heat_flux_laws

        skin_depth = grid.k.new_tensor([_compute_skin_depth(state) for state in self.references])
        heat_flux_laws = create_heat_flux_laws(self.settings.heat_flux, skin_depth[:, None, None])
        return TenMoments(*arguments, heat_flux_laws)

    def _describe(self) -> list[str]:
        notes, settings = [], self.settings
        for species, closure, state in zip(
            self.initial.species, self.closures, self.references, strict=True
        ):
            name = closure and closure.get_spec()["name"]
            model = f"five moments with {name}" if settings.moments == 5 else "ten moments"
            if closure and settings.moments == 10:
                model += f", relaxed to {name} at the rate {settings.relaxation_rate:.3g}"
            notes.append(f"{species.name}: {model}. Reference state: {state}.")
            if closure and not isinstance(closure, AnalyticClosure):
                notes += [f"{species.name}: {x}" for x in describe_range_violations(closure)]
            if closure and not closure.has_outputs(PRESSURES):
                notes.append(
                    f"{species.name}: the closure gives only {closure.outputs[0]}, and le gives "
                    "the other pressure. Train with data.target=both to fit both."
                )
        return [
            *notes,
            f"Every closure ran with cells of at most {settings.spacing:.3g}, viscosity "
            f"{settings.viscosity:.3g}, filter rates {settings.filter_rate:.3g} and "
            f"{settings.density_filter:.3g} and limiter={str(settings.limiter).lower()}.",
        ]


def _compute_skin_depth(state: ReferenceState) -> float:
    """Return c / wp of the species of `state`."""
    return sqrt(state.mass / state.n) / abs(state.charge)
