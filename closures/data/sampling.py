"""Sample the cells on which a pointwise closure is trained and validated."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Annotated, Literal

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from pydantic import Field
from torch import Tensor

from closures.data.diagnostics import compute_diagnostics
from closures.data.targets import compute_targets, list_required_quantities, to_tensor
from closures.io.run import Snapshot
from closures.models.base import BaseClosure
from closures.runtime.validation import Count, NonNegative, validated_dataclass

_MIN_FRACTION = 0.03

Table = dict[str, Tensor]
"""Columns by name, with rows along the last axis."""


@validated_dataclass
class CellSampler:
    """Draws up to `points` distinct cells: any (`uniform`), or above `percentile` (`top`).

    A snapshot at the fraction f of the training times gives f^`recency` of the points, since the
    latest times are the most like those that follow. `noise` is the standard deviation of
    Gaussian noise added to each quantity, as a fraction of its RMS.
    """

    sampling: Literal["top", "uniform"] = "top"
    points: Annotated[Count, Field(le=10**8)] = 1000
    percentile: Annotated[NonNegative, Field(lt=100)] = 70.0
    recency: Annotated[NonNegative, Field(le=100)] = 0.0
    noise: Annotated[NonNegative, Field(le=100)] = 0.0

    def choose_cells(
        self,
        target: Float[np.ndarray, " cells"],
        is_occupied: Bool[np.ndarray, " cells"],
        random: np.random.Generator,
        progress: float = 1.0,
    ) -> Int[np.ndarray, " points"]:
        is_eligible = is_occupied
        if self.sampling == "top" and is_occupied.any():
            is_above = is_occupied & (target > np.percentile(target[is_occupied], self.percentile))
            # In a uniform snapshot no cell is above any percentile.
            is_eligible = is_above if is_above.any() else is_occupied
        cells = np.flatnonzero(is_eligible)
        count = ceil(min(self.points, len(cells)) * max(progress**self.recency, _MIN_FRACTION))
        return random.choice(cells, count, replace=False)

    def read_snapshot(
        self, snapshot: Snapshot, closure: BaseClosure, random: np.random.Generator
    ) -> Table:
        """Return the inputs, the context and `targets` on the grid, in training units."""
        arrays = {
            name: snapshot.get_finite(name) for name in list_required_quantities(closure.inputs)
        }
        arrays["targets"] = compute_targets(snapshot, closure.outputs)
        fields = {name: to_tensor(self._add_noise(x, random)) for name, x in arrays.items()}
        context = closure.compute_context(fields, snapshot.run.spacing, snapshot.run.periodic)
        targets = fields["targets"] * closure.scale_factors[closure.target.scale]
        return {**closure.convert_inputs(fields), **context, "targets": targets}

    def sample_snapshot(
        self,
        snapshot: Snapshot,
        closure: BaseClosure,
        random: np.random.Generator,
        progress: float = 1.0,
        boost_sizes: Sequence[float] = (),
    ) -> Iterator[Table]:
        """Yield rows with `weights` and `conditions`, and with `boost_size` if sizes are given.

        With top sampling or boosts, each output has its own rows, which only it weighs.
        """
        fields = self.read_snapshot(snapshot, closure, random)
        cells = {name: x.flatten(-snapshot.run.grid.ndim) for name, x in fields.items()}
        count, is_occupied = len(closure.outputs), snapshot["n"].ravel() > 0
        has_own_rows = self.sampling == "top" or boost_sizes
        for output, weights in enumerate(
            torch.eye(count) if has_own_rows else torch.ones(1, count)
        ):
            ranked = cells["targets"][output].numpy()
            chosen = torch.from_numpy(self.choose_cells(ranked, is_occupied, random, progress))
            constants = {
                "weights": weights,
                "conditions": torch.tensor(closure.compute_conditions()),
            }
            if boost_sizes:
                constants["boost_size"] = torch.tensor(boost_sizes[output])
            rows = {name: x[..., chosen] for name, x in cells.items()}
            if closure.fit_method == "regression":
                rows |= compute_diagnostics(fields, chosen, progress)
            yield rows | {
                name: x[..., None].expand(*x.shape, len(chosen)) for name, x in constants.items()
            }

    def _add_noise(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if not self.noise:
            return values
        return values + random.normal(0, self.noise * np.sqrt(np.mean(values**2)), values.shape)


def shuffle_rows(parts: list[Table], seed: int) -> Table:
    """Concatenate `parts` in random order, so that row index modulo k is a fold. Empties them."""
    count = sum(part["targets"].shape[-1] for part in parts)
    order = torch.from_numpy(np.random.default_rng(seed).permutation(count))
    return {
        name: torch.cat([part.pop(name) for part in parts], dim=-1)[..., order]
        for name in list(parts[0])
    }
