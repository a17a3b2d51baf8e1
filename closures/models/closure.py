"""Closures that evaluate one function in every cell."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from closures.models.base import BaseClosure, Fields

# Cells per call on a CPU, which keeps the hidden layers in cache on grids of any size.
_CELLS_PER_CALL = 40_000
# Density and field strength are clamped to this fraction of upstream, for vacuum and nulls.
FLOOR = 1e-3


class Closure(BaseClosure):
    """A pointwise closure: `pressures(encode(cells))`, optionally with `surroundings` as inputs.

    All hooks work in training units. `scalars` is the number of leading features that have a
    training range, or None for all.
    """

    sample_type = "cells"
    scalars: int | None = None

    def surroundings(
        self, fields: Fields, spacing: Sequence[float], periodic: Sequence[bool]
    ) -> Fields:
        """Return further inputs on the grid that depend on the neighbours of each cell."""
        return {}

    def encode(self, cells: Fields) -> Float[Tensor, "features cells"]:
        """Return the features of each cell. This step has no trainable parameters."""
        raise NotImplementedError

    def pressures(
        self, features: Float[Tensor, "features cells"]
    ) -> Float[Tensor, "members outputs cells"]:
        raise NotImplementedError

    def adapt(
        self, features: Float[Tensor, "features cells"], targets: Float[Tensor, "outputs cells"]
    ) -> None:
        """Set normalisation constants from the training rows, before the fit."""

    def scaled_state(self, cells: Fields) -> tuple[Tensor, Tensor]:
        """Return N = n/n0 and H = |B|/B0, each at least `FLOOR`."""
        upstream = self.calibration.upstream
        H_squared = (cells["B"] * cells["B"]).sum(dim=0) / upstream.B**2
        return (cells["n"] / upstream.n).clamp_min(FLOOR), H_squared.clamp_min(FLOOR**2).sqrt()

    def encode_conditions(self, cells: Fields) -> Float[Tensor, "4 cells"]:
        """Return `compute_conditions` for each cell. Training rows carry those of their run."""
        if "conditions" in cells:
            return cells["conditions"]
        conditions = cells["n"].new_tensor(self.compute_conditions())
        return conditions[:, None].expand(-1, cells["n"].shape[0])

    @property
    def is_local(self) -> bool:
        return type(self).surroundings is Closure.surroundings

    def compute_outputs(self, inputs: Fields) -> Float[Tensor, "members outputs cells"]:
        return self.pressures(self.encode(inputs))

    def adapt_to_inputs(self, inputs: Fields, targets: Tensor) -> None:
        self.adapt(self.encode(inputs), targets)

    def compute_ranged_features(self, inputs: Fields) -> Tensor:
        return self.encode(inputs)[: self.scalars]

    def compute_context(
        self, fields: Fields, spacing: Sequence[float], periodic: Sequence[bool]
    ) -> Fields:
        if self.is_local:
            return {}
        return self.surroundings(
            self.convert_inputs(fields), self.convert_spacing(spacing), periodic
        )

    def prepare_inputs(
        self,
        fields: Fields,
        spacing: Sequence[float] = (),
        periodic: Sequence[bool] = (),
        context: Fields | None = None,
    ) -> dict[str, Tensor]:
        """Return the inputs and the context in float32, with the grid flattened to one axis."""
        if context is None and not self.is_local:
            # Tracing a field line amplifies rounding, enough in float32 to break a symmetry.
            exact = {name: fields[name].double() for name in self.inputs}
            context = self.compute_context(exact, spacing, periodic)
        inputs, axis_count = (
            {**self.convert_inputs(fields), **(context or {})},
            fields["B"].ndim - 1,
        )
        return {
            k: x.float().reshape(*x.shape[: x.ndim - axis_count], -1) for k, x in inputs.items()
        }

    def _compute_large_outputs(self, inputs: Fields) -> Tensor:
        features = self.encode(inputs)
        # A graph that is being traced must not depend on the number of cells.
        if torch.compiler.is_compiling():
            return self.pressures(features)
        size = _CELLS_PER_CALL // self.members if features.is_cpu else 25 * _CELLS_PER_CALL
        parts = [self.pressures(part) for part in features.split(size, dim=1)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)
