"""Roll out closures beside the analytic baselines, and cache the baselines' results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path

import numpy as np
from joblib import cpu_count

from closures.io.run import Run
from closures.models.analytic import BASELINES, MODEL
from closures.models.base import BaseClosure
from closures.physics.reference_state import ReferenceState
from closures.rollout.config import RolloutConfig
from closures.rollout.metrics import RolloutResult, compute_observables
from closures.rollout.rollout import Rollout
from closures.runtime.cache import ensure_cached, get_cache_path
from closures.runtime.files import refuse_overwrite, write_text
from closures.runtime.hashing import compute_digest
from closures.runtime.processes import open_process_pool
from closures.runtime.progress import ProgressCallback
from closures.simulate.fluid.initial import REQUIRED_QUANTITIES
from closures.simulate.fluid.settings import FluidSettings

SIMULATION, TEN_MOMENT = "simulation", "ten_moment"
# Raise it when the solver or the measurements change, to invalidate the cached baselines.
_SOLVER_VERSION = 2
# The solver settings that a baseline takes from the user. The others keep their defaults.
_SHARED_SETTINGS = ("spacing", "viscosity", "filter_rate", "density_filter", "cfl", "precision")


def run_rollouts(
    run: Run,
    closures: BaseClosure | Sequence[BaseClosure] = (),
    config: RolloutConfig | None = None,
    *,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> dict[str, RolloutResult]:
    """Roll out `closures` in this process, and each uncached baseline in a worker process.

    Args:
        run: The PIC run that gives the initial condition. Errors are those of its species.
        closures: One closure, or one for each species. Ten moments also run with none.
        config: The times and the solver settings.
        out: The store to write the fluid run to. It is replaced only with `overwrite`.
        progress: Receives the completed fraction of the rollout of `closures`.

    Returns:
        The results of the PIC run as `simulation`, of `closures` as `model`, and of each baseline.
    """
    rollout = Rollout(run, closures, config or RolloutConfig())
    path = None if out is None else Path(out).expanduser()
    return execute_with_baselines(rollout, path, overwrite, progress)


def execute_with_baselines(
    rollout: Rollout, out: Path | None, overwrite: bool, progress: ProgressCallback | None
) -> dict[str, RolloutResult]:
    """Do the work of `run_rollouts` for a `rollout` that is already set up."""
    if out:
        refuse_overwrite(out, overwrite, [f for x in rollout.initial.runs for f in x.source_files])
    simulation, digest = _measure_simulation(rollout)
    baselines = _list_baselines(rollout)
    paths = {
        name: get_cache_path(f"rollout-{name}", [digest, _describe(rollout, baseline)], ".json")
        for name, (_, baseline) in baselines.items()
    }
    missing = [name for name in reversed(paths) if not paths[name].exists()]
    worker_count = min(len(missing), cpu_count())
    rollout.require_memory(worker_count)
    with open_process_pool(max(worker_count, 1)) as pool:
        futures = [
            pool.submit(_cache_baseline, paths[k], rollout.run, *baselines[k], rollout.references)
            for k in missing
        ]
        results = {SIMULATION: simulation, MODEL: rollout.execute(out, overwrite, progress)}
        for future in futures:
            future.result()
    return results | {k: RolloutResult(**json.loads(x.read_bytes())) for k, x in paths.items()}


def _list_baselines(rollout: Rollout) -> dict[str, tuple[list[BaseClosure], RolloutConfig]]:
    """Return the closures and the config of each baseline that the run has the pressures for."""
    if not rollout.config.baselines or "P" not in rollout.run.quantities:
        return {}
    shared = {key: getattr(rollout.settings, key) for key in _SHARED_SETTINGS}
    config = replace(rollout.config, t_start=rollout.initial.snapshot.time)
    five = replace(config, solver=shared | {"limiter": rollout.settings.limiter})
    baselines: dict[str, tuple[list[BaseClosure], RolloutConfig]]
    baselines = {kind.name: ([kind()], five) for kind in BASELINES}
    if rollout.initial.has_pressure:
        baselines[TEN_MOMENT] = ([], replace(config, solver=shared | {"moments": 10}))
    return baselines


def _measure_simulation(rollout: Rollout) -> tuple[RolloutResult, str]:
    """Return the PIC run's measurements, and a digest of all its values that a rollout reads."""
    rows, digests = [], []
    for snapshot in rollout.compared_run:
        rows.append(compute_observables(snapshot, snapshot, rollout.initial_flux))
        digests += [snapshot.time, *_compute_digests(snapshot)]
    for species, initial in rollout.initial.snapshots.items():
        digests += [asdict(species), *_compute_digests(initial or {})]
    return RolloutResult.from_rows(rows), compute_digest(digests)


def _compute_digests(snapshot: Mapping[str, np.ndarray]) -> list[str]:
    names = (name for name in (*REQUIRED_QUANTITIES, "P") if name in snapshot)
    return [name + compute_digest(snapshot[name].tobytes()) for name in names]


def _describe(rollout: Rollout, config: RolloutConfig) -> list[object]:
    """Return what determines a baseline's result, besides the values of the snapshots."""
    run, references = rollout.run, [asdict(state) for state in rollout.references]
    data = [asdict(run.grid), run.species, references, rollout.initial_flux]
    return [_SOLVER_VERSION, data, asdict(FluidSettings(**config.solver)), config.device]


def _cache_baseline(
    path: Path,
    run: Run,
    closures: Sequence[BaseClosure],
    config: RolloutConfig,
    references: Sequence[ReferenceState],
) -> None:
    def write_result(path: Path) -> None:
        write_text(path, json.dumps(asdict(Rollout(run, closures, config, references).execute())))

    ensure_cached(path, write_result)
