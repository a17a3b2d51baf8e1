"""The interface that all closures fraction."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from math import log
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypedDict

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from closures.errors import InputError, ParameterError
from closures.models.calibration import Calibration
from closures.physics.quantities import TARGETS
from closures.physics.reference_state import ReferenceState
from closures.physics.tensors import unpack_symmetric

if TYPE_CHECKING:
    from closures.export.symbolic import Algebra

Fields = Mapping[str, Tensor]
"""Tensors by quantity, with components first and points last."""
REGISTRY: dict[str, type["BaseClosure"]] = {}

# Far above any plasma in normalised units, and far below most in SI or cgs.
_MAX_RELATIVE_DENSITY, _MAX_SPEED = 1e4, 100.0


class ClosureSpec(TypedDict):
    """The registered name of a closure and the arguments of its constructor."""

    name: str
    settings: dict[str, Any]


class BaseClosure(nn.Module):
    """Maps the lower moments and the fields on a grid to higher moments of one species.

    A subclass registers itself with `class Mine(BaseClosure, name="mine")`, lists its `inputs`
    and defines `compute_outputs`. It passes its constructor's arguments, which must be plain
    values, to this constructor so that a checkpoint can rebuild it.

    Subclasses work in training units, those of `calibration.upstream`. `forward` and `predict`
    work in the units of `reference`, and convert by the ratio of the two states.

    Attributes:
        sample_type: whether it trains on single `cells` or on `patches` of a snapshot.
        fit_method: `gradient`; `stls`, by gradient through a sparse regression; `regression`,
            in one pass; or `none`.
        extra_outputs: rows that follow `outputs`, have no targets and are fitted by
            `compute_extra_loss`.
        members: the size of the ensemble.
        symmetric: whether reflections and the sign of B leave the pressures unchanged.
        offers_tensor: whether it can predict the full pressure tensor.
    """

    name: ClassVar[str]
    sample_type: Literal["cells", "patches"] = "patches"
    fit_method: Literal["gradient", "stls", "regression", "none"] = "gradient"
    inputs: tuple[str, ...] = ("n", "B")
    extra_outputs: tuple[str, ...] = ()
    members = 1
    symmetric = False
    offers_tensor = False

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name, REGISTRY[name] = name, cls

    def __init__(self, target: str = "both", **settings: Any) -> None:
        super().__init__()
        offered = [name for name, x in TARGETS.items() if self.offers_tensor or not x.rank]
        if target not in offered:
            hint = "" if self.offers_tensor else " For tensor, use unet, nonlocal or invariant."
            reason = f"It must be one of: {', '.join(offered)}.{hint}"
            raise ParameterError.from_value("target", target, reason)
        self.target = TARGETS[target]
        self.outputs = self.target.components
        self.settings = {"target": target, **settings}
        self.calibration = Calibration()
        self._reference: ReferenceState | None = None

    def compute_outputs(self, inputs: Fields) -> Float[Tensor, "members outputs *points"]:
        """Return what the fit compares with the targets, in training units.

        For patches, the points of `inputs` are [patches, *grid]. It also holds `spacing` and
        `periodic`, one value per axis, and `conditions` [4, patches] from `compute_conditions`.
        """
        raise NotImplementedError

    def compute_extra_loss(self, outputs: Tensor, inputs: Fields, targets: Tensor) -> Tensor:
        """Return the training loss of the `extra_outputs` among `outputs`."""
        raise NotImplementedError

    def adapt_to_inputs(self, inputs: Fields, targets: Float[Tensor, "outputs *points"]) -> None:
        """Set normalisation constants from a sample of the training data, before the fit."""

    def compute_ranged_features(self, inputs: Fields) -> Float[Tensor, "features points"]:
        """Return the features whose range in the training data defines the valid range."""
        return torch.stack([inputs["n"], inputs["B"].norm(dim=0)]).flatten(1)

    def formulas(self) -> dict[str, tuple[str, str]]:
        """Return the text and LaTeX of each output that has a closed form."""
        return {}

    def symbolic(self, algebra: "Algebra") -> Sequence[Any] | None:
        """Return the outputs in the symbols of `algebra`, for export as source or as a formula."""
        return None

    @property
    def is_local(self) -> bool:
        """Whether the outputs in a cell depend on that cell's inputs alone."""
        return False

    @property
    def reference(self) -> ReferenceState:
        """The reference state of the plasma to predict; by default that of the training run."""
        return self._reference or self.calibration.upstream

    @reference.setter
    def reference(self, state: ReferenceState | None) -> None:
        self._reference = state

    @property
    def scale_factors(self) -> dict[str, float]:
        """The factors that convert n, v, E, B, p and length to training units."""
        own, trained = self.reference.compute_scales(), self.calibration.upstream.compute_scales()
        return {name: trained[name] / own[name] for name in own}

    def with_reference(self, state: ReferenceState) -> Self:
        """Return a closure for the plasma `state` that shares its weights with this one."""
        bound = copy(self)
        bound.reference = state
        return bound

    def compute_conditions(self) -> list[float]:
        """Return ln of the plasma parameters of `reference` over those of the first training run.

        They are clamped to the training range, so they are zero after a fit to one run.
        """
        low, high = self.calibration.get_parameter_range()
        own, first = self.reference.get_parameters(), self.calibration.upstream.get_parameters()
        rows = zip(own, low, high, first, strict=True)
        return [log(min(max(x, lowest), highest) / unit) for x, lowest, highest, unit in rows]

    def get_spec(self) -> ClosureSpec:
        return {"name": getattr(self, "name", type(self).__name__), "settings": self.settings}

    def has_outputs(self, names: Iterable[str]) -> bool:
        return set(names) <= {*self.outputs, *self.target.pressures}

    def convert_inputs(self, fields: Fields) -> dict[str, Tensor]:
        """Return the `inputs` among `fields`, and n and B if present, in training units."""
        factors, names = self.scale_factors, {*self.inputs, "n", "B"}
        return {k: _multiply(x, factors.get(k, 1.0)) for k, x in fields.items() if k in names}

    def convert_spacing(self, spacing: Sequence[float]) -> list[float]:
        """Return the cell sizes in training units."""
        return [self.scale_factors["length"] * size for size in spacing]

    def compute_context(
        self, fields: Fields, spacing: Sequence[float], periodic: Sequence[bool]
    ) -> Fields:
        """Return the non-local inputs on the grid, which a solver may reuse for several steps."""
        return {}

    def prepare_inputs(
        self,
        fields: Fields,
        spacing: Sequence[float] = (),
        periodic: Sequence[bool] = (),
        context: Fields | None = None,
    ) -> dict[str, Any]:
        """Return one whole grid in the form that `compute_outputs` takes."""
        axis, device = -len(spacing) - 1, fields["B"].device
        inputs = {k: x.float().unsqueeze(axis) for k, x in self.convert_inputs(fields).items()}
        geometry = {"spacing": tuple(self.convert_spacing(spacing)), "periodic": tuple(periodic)}
        conditions = torch.tensor(self.compute_conditions(), device=device)[:, None]
        return {**inputs, **geometry, "conditions": conditions}

    def compute_members(self, inputs: Fields) -> Float[Tensor, "members outputs points"]:
        """Return each member's outputs for prepared `inputs`, in the units of `reference`."""
        values = self._compute_large_outputs(inputs).flatten(2)
        return _multiply(values, 1 / self.scale_factors[self.target.scale])

    def _compute_large_outputs(self, inputs: Fields) -> Tensor:
        return self.compute_outputs(inputs)

    def unpack_outputs(
        self, values: Float[Tensor, "outputs points"], fields: Fields
    ) -> dict[str, Tensor]:
        """Return the rows of `values` by name, on the grid of `fields`.

        A tensor is returned as `P`, with its projections `p_par` and `p_perp`.
        """
        B = fields["B"].to(values.dtype)
        values = values.reshape(len(values), *B.shape[1:])
        extras = dict(zip((*self.outputs, *self.extra_outputs), values, strict=False))
        outputs = {name: extras.pop(name) for name in self.outputs}
        if self.target.rank < 2:
            return outputs | extras
        P = unpack_symmetric(values[:6])
        trace, B_squared = P[0, 0] + P[1, 1] + P[2, 2], B.square().sum(dim=0)
        along = ((P * B).sum(dim=1) * B).sum(dim=0) / B_squared.clamp_min(1e-30)
        p_par = torch.where(B_squared > 0, along, trace / 3)
        return {"p_par": p_par, "p_perp": (trace - p_par) / 2, "P": P, **extras}

    def forward(
        self,
        fields: Fields,
        spacing: Sequence[float] = (),
        periodic: Sequence[bool] = (),
        context: Fields | None = None,
    ) -> dict[str, Tensor]:
        """Return the ensemble mean on a whole grid, with gradients.

        `context` is an earlier result of `compute_context`; by default it is computed anew.
        """
        members = self.compute_members(self.prepare_inputs(fields, spacing, periodic, context))
        return self.unpack_outputs(members.mean(dim=0), fields)

    @torch.no_grad()
    def predict(
        self,
        fields: Mapping[str, Any],
        spacing: Sequence[float] | None = None,
        periodic: Sequence[bool] | None = None,
    ) -> dict[str, np.ndarray]:
        """Return the pressures as NumPy arrays, from n [*grid] and v, E, B [3, *grid].

        Only a non-local closure needs `spacing`. `periodic` defaults to the training run's.
        """
        tensors = self._validate_fields(fields)
        if self.is_local:
            return {name: values.numpy(force=True) for name, values in self(tensors).items()}
        axis_count, trained = tensors["B"].ndim - 1, tuple(self.calibration.periodic)
        if periodic is None:
            periodic = trained if len(set(trained)) != 1 else trained[:1] * axis_count
        for key, values in (("spacing", spacing), ("periodic", periodic)):
            if values is None or np.shape(values) != (axis_count,):
                raise InputError(
                    f"{key}={values} does not fit a {axis_count}D grid. Give one value per axis."
                )
        result = self(tensors, np.array(spacing, float).tolist(), np.array(periodic, bool).tolist())
        return {name: values.numpy(force=True) for name, values in result.items()}

    def _validate_fields(self, fields: Mapping[str, Any]) -> dict[str, Tensor]:
        if missing := [name for name in self.inputs if name not in fields]:
            raise InputError(
                f"The closure {self.name!r} lacks {', '.join(missing)}. "
                f"Give it {', '.join(self.inputs)}."
            )
        arrays = {name: np.asarray(fields[name]) for name in self.inputs}
        grid = arrays["n"].shape if "n" in arrays else arrays["B"].shape[1:]
        limits = {"n": _MAX_RELATIVE_DENSITY * self.reference.n, "v": _MAX_SPEED}
        for name, values in arrays.items():
            expected = grid if name == "n" else (3, *grid)
            if values.shape != expected:
                raise InputError(
                    f"{name} has shape {values.shape}. Give {expected}, with components first."
                )
            if not np.isfinite(values).all():
                raise InputError(f"{name} has NaN or infinite values. Repair or mask those cells.")
            if name in limits and (largest := np.abs(values).max(initial=0)) > limits[name]:
                raise InputError(
                    f"{name} reaches {largest:.3g}, so it is not in the closure's units. Give "
                    "densities in n0 and velocities in c, as closures.open_run does."
                )
        device = next(iter(self.state_dict().values()), torch.zeros(())).device
        return {name: torch.from_numpy(x.astype(float)).to(device) for name, x in arrays.items()}


def _multiply(values: Tensor, factor: float) -> Tensor:
    return values if factor == 1 else values * factor
