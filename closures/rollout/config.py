"""The times and the settings of a rollout."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
import torch

from closures.data.compatibility import find_last_seen_time
from closures.data.provenance import read_records
from closures.data.reference import NO_OVERRIDES, ReferenceOverrides, compute_reference_state
from closures.errors import InputError, ParameterError, prefix_keys
from closures.io.run import Run
from closures.models.base import BaseClosure
from closures.runtime.validation import Number, validated_dataclass
from closures.simulate.fluid.initial import REQUIRED_QUANTITIES
from closures.simulate.fluid.settings import FluidSettings


@validated_dataclass
class RolloutConfig:
    """What a closure and its baselines have in common.

    Attributes:
        t_start: The time of the snapshot to start from; by default `find_default_start`.
        t_end: The time to stop at; by default that of the last snapshot.
        solver: Fields of `FluidSettings`, in the run's units. Those that are missing or None
            are scaled to the run's reference state.
        reference: Upstream values that replace the estimates of that state.
        baselines: Whether the analytic closures are run as well.
        device: `cpu`, `cuda` or `cuda:INDEX`.
    """

    t_start: Number | None = None
    t_end: Number | None = None
    solver: dict[str, Any] = field(default_factory=dict)
    reference: ReferenceOverrides = NO_OVERRIDES
    baselines: bool = True
    device: str = "cpu"

    def __post_init__(self) -> None:
        object.__setattr__(self, "solver", {k: x for k, x in self.solver.items() if x is not None})
        with prefix_keys("solver"):
            FluidSettings(**self.solver)
        if self.device != "cpu":
            gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
            devices = ["cpu", *["cuda"] * bool(gpus), *gpus]
            if self.device not in devices:
                reason = f"The devices that torch finds are: {', '.join(devices)}."
                raise ParameterError.from_value("device", self.device, reason)


def find_default_start(
    run: Run, closures: Sequence[BaseClosure], overrides: ReferenceOverrides
) -> float:
    """Return the time of the last snapshot of `run` that `closures` were fitted to.

    For another run, it is the snapshot nearest to their t_max, counted in plasma periods of its
    reference density. Without a fit, or if the run ends by then, it is the first snapshot.
    """
    records = [x for closure in closures for x in read_records(closure.calibration.runs)]
    times, t_max = run.times[run.having(REQUIRED_QUANTITIES)], find_last_seen_time(run, records)
    if t_max > -np.inf:
        return float(times[times <= t_max + _compute_tolerance(times)].max(initial=times[0]))
    index = 0
    if records and (t_max := records[0].t_max or 0.0):
        density_ratio = records[0].reference["n"] / compute_reference_state(run, overrides).n
        index = int(np.abs(times - t_max * density_ratio**0.5).argmin())
    return float(times[index if index < len(times) - 1 else 0])


def select_snapshots(run: Run, t_start: float, t_end: float | None) -> list[int]:
    """Return the indices of the snapshot at `t_start` and of the later ones up to `t_end`."""
    usable = run.having(REQUIRED_QUANTITIES)
    times = run.times[usable]
    tolerance = _compute_tolerance(times)
    first = int(np.abs(times - t_start).argmin())
    if abs(times[first] - t_start) > tolerance:
        raise InputError(
            f"{run.source} has no snapshot at t_start={t_start:g}. "
            f"The nearest is at {times[first]:g}."
        )
    selected = usable[first:][times[first:] <= (np.inf if t_end is None else t_end + tolerance)]
    if len(selected) < 2:
        raise InputError(
            f"{run.source} has no snapshot to run to after t_start={t_start:g}. "
            "Lower t_start, or raise t_end."
        )
    return selected.tolist()


def _compute_tolerance(times: np.ndarray) -> float:
    return 0.01 * np.diff(times).min(initial=np.ptp(times))
