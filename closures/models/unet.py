"""A convolutional closure for the full pressure tensor of either species."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Annotated, Any

import torch
from jaxtyping import Float
from pydantic import Field
from torch import Tensor

from closures.errors import InputError
from closures.models.base import BaseClosure, Fields
from closures.models.closure import FLOOR
from closures.models.equivariant import FrameConverter, GroupConvolution, split_fields
from closures.models.unet_layers import EquivariantUNet
from closures.physics.coarsening import CoarseGrid, pad_axis, resample_cells
from closures.physics.quantities import PRESSURES
from closures.physics.tensors import apply_distortion, compute_gyrotropic_root
from closures.runtime.resources import require_memory
from closures.runtime.validation import Count, Integer, Positive, Seed, validate_arguments

# Softens the direction of a weak field, as a fraction of the upstream field.
_SOFTENING = 0.05
# Keeps the tensor nearly gyrotropic at the start of a fit.
_DISTORTION_GAIN = 0.3
# Bounds the logarithms of temperatures and uncertainties far outside the training data.
_MAX_LOGARITHM = 8.0
_UNCERTAINTY_WEIGHT, _INITIAL_UNCERTAINTY = 0.02, 0.05
_BYTES_PER_CELL, _BYTES_PER_CHANNEL = 250, 40


class UNet(BaseClosure, name="unet"):
    """P = n T, with a positive definite T from a U-Net on the whole 2D grid.

    By construction it is Galilean invariant, and it commutes with the rotations and reflections
    of the grid, with the reflection in its plane and with charge conjugation. `predict` also
    returns `p_par_uncertainty` and `p_perp_uncertainty`, the expected absolute errors.

    Args:
        widths: the regular fields, of 8 channels each, at each level of the network.
        line_count: the number of learned scalars that are averaged along field lines.
        use_velocity: whether v minus its box mean is an input, besides n and B.
        resolution: the cell size of the network, in electron skin depths. Other grids are
            resampled to it, and the factor n keeps their detail.
    """

    offers_tensor = True
    extra_outputs = tuple(f"{name}_uncertainty" for name in PRESSURES)

    @validate_arguments
    def __init__(
        self,
        target: str = "tensor",
        widths: Annotated[
            Sequence[Annotated[Count, Field(le=128)]], Field(min_length=2, max_length=6)
        ] = (6, 12, 16),
        line_count: Annotated[Integer, Field(ge=0, le=64)] = 6,
        use_velocity: bool = True,
        resolution: Annotated[Positive, Field(ge=0.01, le=100)] = 0.8,
        seed: Seed = 0,
    ) -> None:
        settings = {"line_count": line_count, "use_velocity": use_velocity, "seed": seed}
        super().__init__(target, widths=list(widths), resolution=resolution, **settings)
        if not self.target.rank:
            raise InputError(
                f"The unet closure predicts a tensor. Set data.target=tensor, not {target}."
            )
        self.inputs = ("n", "v", "B") if use_velocity else ("n", "B")
        self.resolution, self.frames = resolution, FrameConverter()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.network = EquivariantUNet(14 if use_velocity else 10, widths, line_count)
            self.head = GroupConvolution(widths[0], 8, size=1, gain=0.1)
            self.uncertainty_head = torch.nn.Sequential(
                GroupConvolution(widths[0], widths[0], size=1),
                torch.nn.SiLU(),
                GroupConvolution(widths[0], len(PRESSURES), size=1, gain=0.1),
            )

    def convert_inputs(self, fields: Fields) -> dict[str, Tensor]:
        """A positive species moves as a negative one does in -B, so B is reversed for it."""
        inputs = super().convert_inputs(fields)
        return inputs | {"B": -inputs["B"]} if self.reference.charge > 0 else inputs

    def compute_outputs(self, inputs: Mapping[str, Any]) -> Float[Tensor, "1 outputs patches x y"]:
        upstream, periodic = self.calibration.upstream, inputs["periodic"]
        spacing = [size / self.calibration.length for size in inputs["spacing"]]
        if len(spacing) != 2:
            raise InputError(
                f"The unet closure takes 2D grids, and this one is {len(spacing)}D. Use the "
                "nonlocal closure, or cut a plane with closures convert."
            )
        N = (inputs["n"] / upstream.n).clamp_min(0)
        state = [N[None], inputs["B"] / upstream.B]
        if "v" in self.inputs:
            state.append(inputs["v"] / upstream.alfven_speed)

        # Tensors are assembled on cells of at least a quarter of the network's, for speed.
        grid = CoarseGrid(self.resolution / 2, N.shape[1:], spacing, periodic)
        shape = self._choose_network_shape(grid)
        averaged = torch.cat([grid.mean(x) for x in state])
        results = self._apply_network(
            resample_cells(averaged, shape, periodic), inputs["conditions"], periodic
        )
        results = resample_cells(results, grid.shape, periodic).flatten(1)[None]
        logarithms, distortion = results.split([4, 6], dim=1)
        temperatures, errors = logarithms.clamp(-_MAX_LOGARITHM, _MAX_LOGARITHM).exp().chunk(2, 1)
        B = averaged[1:4].flatten(1)
        root = compute_gyrotropic_root(temperatures, B * (B.square().sum(0) + FLOOR**2).rsqrt())
        uncertainties = _INITIAL_UNCERTAINTY * errors * temperatures.detach()
        T = torch.cat([apply_distortion(root, distortion), uncertainties], dim=1)
        return grid.interpolate(T.unflatten(2, (-1, *grid.shape))) * (
            upstream.p * N.clamp_min(FLOOR)
        )

    def compute_extra_loss(self, outputs: Tensor, inputs: Fields, targets: Tensor) -> Tensor:
        """Return the negative Laplace log-likelihood of the errors of p_par and p_perp.

        Its minimum is at the mean absolute error, and it has no gradient on the prediction.
        """
        errors = self.unpack_outputs((outputs[0, :6].detach() - targets).flatten(1), inputs)
        ratio = torch.stack([errors[name] for name in PRESSURES]).abs() / outputs[0, 6:]
        return _UNCERTAINTY_WEIGHT * (ratio + outputs[0, 6:].log()).mean()

    def _choose_network_shape(self, grid: CoarseGrid) -> list[int]:
        multiple = self.network.size_multiple
        lengths = (count * size for count, size in zip(grid.shape, grid.spacing, strict=True))
        # The offset keeps rounding in the spacing from deciding a tie.
        shape = [multiple * max(round(x / self.resolution / multiple + 1e-3), 1) for x in lengths]
        channel_count = 8 * self.settings["widths"][0]
        require_memory(
            f"The unet closure on a grid of {grid.fine}",
            _BYTES_PER_CELL * prod(grid.fine) + _BYTES_PER_CHANNEL * channel_count * prod(shape),
            "Crop the run with closures convert.",
            recurring=True,
        )
        return shape

    def _apply_network(
        self,
        state: Float[Tensor, "state patches x y"],
        conditions: Tensor,
        periodic: Sequence[bool],
    ) -> Float[Tensor, "10 patches x y"]:
        """Map N, B/B0 and v/vA to ln T_par, ln T_perp, their ln uncertainties and a distortion.

        The reflection in the grid's plane reverses w = z x B, J_z and v_z. They enter in pairs.
        """
        N, Bx, By, Bz = state[:4].unbind()
        H = (state[1:4].square().sum(dim=0) + _SOFTENING**2).sqrt()
        w = torch.stack([-By, Bx], dim=1)
        current = _differentiate(By, 1, periodic[0]) - _differentiate(Bx, 2, periodic[1])
        # In units in which the current of a typical sheet is of order 1.
        current = torch.asinh(current * (4 / self.resolution))
        scalars = [N.clamp_min(0.02).log(), H.log(), current.square()]
        vectors = [current[:, None] * w]
        if "v" in self.inputs:
            weights = N.clamp_min(FLOOR)
            mean = (state[4:] * weights).sum((2, 3), keepdim=True) / weights.sum(
                (1, 2), keepdim=True
            )
            v = torch.asinh(4 * (state[4:] - mean))
            scalars += [v[2].square(), v[2] * current]
            vectors += [v[:2].movedim(0, 1), v[2, :, None] * w]
        features = self.frames.lift(
            torch.stack(scalars, dim=1),
            torch.stack([Bz, Bz / H], dim=1),
            torch.stack(vectors, dim=1),
            torch.stack([w, w / H[:, None]], dim=1),
        )
        direction = state[1:3] * (state[1:3].square().sum(dim=0) + _SOFTENING**2).rsqrt()
        hidden = self.network(features, conditions.T / 2, direction.movedim(0, 1), periodic)

        fields = split_fields(self.head(hidden))
        errors = split_fields(self.uncertainty_head(hidden.detach())).mean(dim=2)
        ln_par, ln_perp, zz = fields[:, :3].mean(dim=2).unbind(dim=1)
        (xx, xy), (yx, yy) = self.frames.project_tensor(fields[:, 3:5]).movedim(0, 2)
        xz, yz = (
            (self.frames.project_tensor(fields[:, 5:7]) * (w / H[:, None])[:, None]).sum(dim=2)
            + self.frames.project_vector(fields[:, 7]) * current[:, None]
        ).unbind(dim=1)
        distortion = _DISTORTION_GAIN * torch.stack([xx, (xy + yx) / 2, xz, yy, yz, zz])
        return torch.cat([torch.stack([ln_par, ln_perp]), errors.movedim(1, 0), distortion])


def _differentiate(values: Tensor, axis: int, is_periodic: bool) -> Tensor:
    """Return the centred difference per cell."""
    padded, size = pad_axis(values, axis, 1, is_periodic), values.shape[axis]
    return (padded.narrow(axis, 2, size) - padded.narrow(axis, 0, size)) / 2
