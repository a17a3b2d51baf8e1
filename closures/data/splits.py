"""Divide the snapshots of a run into training, validation and held-out ones."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from jaxtyping import Float, Int

from closures.io.run import Run
from closures.physics.reference_state import ReferenceState

# In 1/wp at the upstream density: the training interval of arXiv:2506.14048.
PAPER_T_MAX = 250.0

ValidationMethod = Literal["interleaved", "latest", "runs"]


@dataclass(frozen=True)
class Split:
    """Snapshot indices of `run`. `early` ones are at t <= `t_max`, and include `validation`.

    `skipped_count` snapshots lack a required quantity.
    """

    run: Run
    reference: ReferenceState
    t_max: float
    early: tuple[int, ...]
    held_out: tuple[int, ...]
    skipped_count: int
    validation: tuple[int, ...] = ()

    @classmethod
    def from_run(
        cls,
        run: Run,
        reference: ReferenceState,
        usable: Int[np.ndarray, " snapshots"],
        t_max: float,
        t_end: float | None = None,
    ) -> Self:
        """Split the `usable` indices at `t_max`, which may be -inf; drop those after `t_end`."""
        times = run.times[usable]
        is_early = times <= add_time_tolerance(t_max, times)
        is_late = ~is_early & (
            times <= add_time_tolerance(np.inf if t_end is None else t_end, times)
        )
        early, late = (tuple(usable[mask].tolist()) for mask in (is_early, is_late))
        return cls(run, reference, t_max, early, late, len(run) - len(usable))

    @property
    def training(self) -> tuple[int, ...]:
        return tuple(index for index in self.early if index not in self.validation)

    def with_validation(self, fraction: float, method: ValidationMethod) -> Self:
        """Reserve `fraction` of the early snapshots, leaving at least two for training.

        `interleaved` spaces them evenly between the first and the last; `latest` takes the last.
        """
        available = len(self.early) - 2
        count = min(max(round(fraction * len(self.early)), 1), available) if fraction else 0
        if count < 1:
            return self
        positions = [1 + int((k + 0.5) * available / count) for k in range(count)]
        interleaved = tuple(self.early[position] for position in positions)
        return replace(self, validation=self.early[-count:] if method == "latest" else interleaved)

    def get_progress(self, index: int) -> float:
        """Return the position of snapshot `index` in the early times, from 0 to 1."""
        first, last = self.run.times[[self.early[0], self.early[-1]]]
        return float((self.run.times[index] - first) / (last - first)) if last > first else 1.0


def add_time_tolerance(limit: float, times: Float[np.ndarray, " snapshots"]) -> float:
    """Return `limit` plus the rounding error by which a dump meant for it may be stamped later."""
    return limit * (1 + 1e-7 * np.sign(limit)) + 1e-6 * abs(times).max() / len(times)


def choose_t_max(times: Float[np.ndarray, " snapshots"], reference: ReferenceState) -> float:
    """Return the snapshot time nearest to 250/wp, or else the end of the first third of `times`.

    The former needs three snapshots and a tenth of all up to it, and one after it.
    """
    # The factor breaks a tie towards the earlier snapshot, whatever the rounding.
    nearest = int(np.abs(times - PAPER_T_MAX * reference.skin_depth * (1 - 1e-4)).argmin())
    is_suitable = max(3, len(times) / 10) <= nearest + 1 < len(times)
    return float(times[nearest if is_suitable else len(times) // 3])
