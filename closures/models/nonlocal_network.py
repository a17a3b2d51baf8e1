"""The invariant network, with inputs that see the neighbourhood."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn

from closures.models.base import Fields
from closures.models.ensemble import CONDITION_COUNT, Activation, HiddenWidths, MemberCount
from closures.models.invariant import Invariant
from closures.physics.coarsening import CoarseGrid
from closures.physics.neighbourhood import SCALARS, TENSORS, Neighbourhood, estimate_working_bytes
from closures.physics.tensors import apply_distortion, compute_gyrotropic_root
from closures.runtime.resources import require_memory
from closures.runtime.validation import NonNegative, Seed, validate_arguments

# Keeps the tensor nearly gyrotropic at the start of the fit.
_DISTORTION_GAIN = 0.05
# Memory per cell of the input grid, for its features and predictions.
_BYTES, _TENSOR_BYTES = 600, 2100
_MIXING_ROW = 2 + SCALARS + CONDITION_COUNT


class NonLocal(Invariant, name="nonlocal"):
    """`Invariant` with the scalars of `Neighbourhood`, and a slow drift towards isotropy.

    Scattering goes on after the training times, and a network cannot be trusted to extrapolate
    that. So p_perp gains the fraction tanh(a m^q) / 3 of p_par - p_perp, where m is the measure of
    mixing and a > 0 and 1 < q < 2 are fitted: it can at most reach the scalar pressure.

    The surroundings are smooth, so a much finer grid than `resolution` is averaged to that cell
    size, in skin depths, for them. The cell's own n and B keep their detail.
    """

    scalars = 2 + SCALARS
    mixing_scale: Tensor
    tensor_scales: Tensor

    @validate_arguments
    def __init__(
        self,
        target: str = "both",
        hidden: HiddenWidths = (16, 16),
        activation: Activation = "silu",
        members: MemberCount = 6,
        seed: Seed = 0,
        resolution: NonNegative = 0.4,
    ) -> None:
        super().__init__(target, hidden, activation, members, seed)
        self.settings["resolution"] = self.resolution = resolution
        self.drift = nn.Parameter(torch.zeros(members, 2, 1))
        self.register_buffer("mixing_scale", torch.ones(()))
        self.register_buffer("tensor_scales", torch.ones(TENSORS, 1, 1))
        if self.target.rank:
            # Gyroviscous stress has the sign of q B.
            self.inputs, self.symmetric = ("n", "v", "B"), False

    @property
    def network_output_count(self) -> int:
        return 2 + TENSORS * (bool(self.target.rank))

    def surroundings(
        self, fields: Fields, spacing: Sequence[float], periodic: Sequence[bool]
    ) -> Fields:
        spacing = [size / self.calibration.length for size in spacing]
        grid = CoarseGrid(self.resolution, fields["n"].shape, spacing, periodic)
        require_memory(
            f"The non-local closure on a grid of {grid.fine}",
            estimate_working_bytes(grid.shape, grid.spacing)
            + (_TENSOR_BYTES if self.target.rank else _BYTES) * prod(grid.fine),
            "Crop or average the run with closures convert.",
            recurring=True,
        )
        coarse = {name: grid.mean(fields[name]) for name in self.inputs}
        logarithms = torch.stack(self.scaled_state(coarse)).log()
        around = Neighbourhood(
            logarithms, coarse["B"] / self.calibration.upstream.B, grid.spacing, periodic
        )
        rows = [around.compute_scalars(), around.compute_mixing()[None]]
        if self.target.rank:
            rows.append(around.compute_tensors(coarse["v"]).flatten(0, 1))
        return {"around": grid.interpolate(torch.cat(rows).float())}

    def encode(self, cells: Fields) -> Tensor:
        """Return the scalars, the conditions, the mixing and, for a tensor, its bases and b."""
        logarithms, conditions, direction = (
            super().encode(cells).tensor_split([2, 2 + CONDITION_COUNT])
        )
        around = cells["around"]
        return torch.cat([logarithms, around[:SCALARS], conditions, around[SCALARS:], direction])

    def adapt(self, features: Tensor, targets: Tensor) -> None:
        super().adapt(features, targets)
        self.mixing_scale.copy_(features[_MIXING_ROW].mean().clamp_min(1e-6))
        if self.target.rank:
            sizes = self._get_tensor_bases(features).square().mean(dim=(1, 2), keepdim=True).sqrt()
            self.tensor_scales.copy_(torch.where(sizes > 1e-9, sizes, torch.inf))

    def pressures(self, features: Tensor) -> Tensor:
        results = self.apply_network(features)
        p_par, p_perp = self.compute_gyrotropic(results, features).unbind(dim=1)
        mixing = (features[_MIXING_ROW] / self.mixing_scale).clamp_min(1e-6).log()
        rate = torch.exp(self.drift[:, 0] - 2 + (1 + self.drift[:, 1].sigmoid()) * mixing)
        both = torch.stack([p_par, torch.lerp(p_perp, p_par, rate.tanh() / 3)], dim=1)
        if not self.target.rank:
            return self.select_outputs(both)
        tensors = self._get_tensor_bases(features) / self.tensor_scales
        distortion = _DISTORTION_GAIN * (results[:, 2:, None] * tensors).sum(dim=1)
        return apply_distortion(compute_gyrotropic_root(both, features[-3:]), distortion)

    def _get_tensor_bases(self, features: Tensor) -> Tensor:
        return features[_MIXING_ROW + 1 : -3].unflatten(0, (TENSORS, 6))
