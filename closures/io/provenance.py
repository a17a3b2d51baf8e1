"""Identify the simulation that a run's data comes from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from closures.runtime.hashing import compute_digest

if TYPE_CHECKING:
    from closures.io.run import Run

# A fixed list, so that a reader that learns another quantity does not change the digest.
_DIGESTED_QUANTITIES = ("n", "rho", "v", "p", "P", "E", "B")
_MAX_SAMPLE_COUNT = 1 << 15
# 2000 times the rounding error of single precision, which differs between machines.
_RESOLUTION = 2.0**-14


@dataclass(frozen=True)
class Provenance:
    """The original simulation of a run, and the map from the run's times to the original's.

    A snapshot at time t holds data from the original times t / `time_scale` + `time_margins`.
    """

    identity: str
    time_scale: float = 1.0
    time_margins: tuple[float, float] = (0.0, 0.0)

    def rescale_time(self, factor: float) -> Provenance:
        """Return the provenance of a run whose times are multiplied by `factor`."""
        return replace(self, time_scale=self.time_scale * factor)

    def widen_margins(self, earliest: float, latest: float) -> Provenance:
        """Return the provenance after averaging from t + `earliest` to t + `latest`."""
        before, after = self.time_margins
        margins = before + earliest / self.time_scale, after + latest / self.time_scale
        return replace(self, time_margins=margins)


def compute_content_digest(run: Run) -> str:
    """Return a digest of the first two snapshots, which later output does not change.

    The second snapshot separates runs whose initial states are equal, such as quiet starts with
    different seeds. Quantities that are deposited from particles are slow to compute, and count
    only if there are no others.
    """
    standard = [name for name in _DIGESTED_QUANTITIES if name in run.availability]
    gridded = [name for name in standard if name not in run.metadata.get("deposited", ())]
    names = gridded or standard or sorted(run.availability)
    indices = np.flatnonzero(np.any([run.availability[name] for name in names], axis=0))[:2]
    summaries = [
        {name: _summarise_array(snapshot[name]) for name in names if name in snapshot}
        for snapshot in (run[int(index)] for index in indices)
    ]
    return compute_digest([run.grid.shape, summaries])[:32]


def _summarise_array(values: np.ndarray) -> list[int]:
    """Return the logarithm of the norm and a pseudo-random projection, in units of _RESOLUTION."""
    stride = (values.size // _MAX_SAMPLE_COUNT) | 1
    sample = np.nan_to_num(values.flat[::stride].astype(float), posinf=0, neginf=0)
    scale = abs(sample).max(initial=0)
    if not scale:
        return []
    sample /= scale
    norm = np.linalg.norm(sample)
    weights = np.arange(1, len(sample) + 1) ** 2 * 2654435761 % 65521 / 32760 - 1
    summary = np.log(norm) + np.log(scale), sample @ weights / norm
    return [round(value / _RESOLUTION) for value in summary]
