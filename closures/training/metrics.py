"""Score a closure beside the analytic baselines, one snapshot at a time."""

from dataclasses import dataclass
from math import nan

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torchmetrics import Metric

from closures.data import draws
from closures.data.loaders import Batch
from closures.data.transforms import get_default_size
from closures.models.analytic import BASELINES, MODEL
from closures.models.base import BaseClosure, Fields
from closures.physics.galilean import boost
from closures.physics.quantities import PRESSURES
from closures.physics.reference_state import ReferenceState
from closures.training.stability import find_unstable_cells

CLOSURE_NAMES = (MODEL, *(baseline.name for baseline in BASELINES))
_INFO = ("index", "time", "is_held_out", "p0", "cell_count", "occupied_count")
_SUMS = ("absolute", "error", "error_squared", "truth", "truth_squared", "size", "non_positive")
_MAX_PROBED_CELLS = 40_000


@dataclass(frozen=True)
class Scores:
    """`metrics` has the keys of metrics.json. The arrays have one value per snapshot.

    `errors[closure][pressure]` is the mean |error| / P0.
    """

    metrics: dict[str, float]
    times: Float[np.ndarray, " snapshots"]
    is_held_out: Bool[np.ndarray, " snapshots"]
    errors: dict[str, dict[str, Float[np.ndarray, " snapshots"]]]


class ClosureMetrics(Metric):
    """Keeps one row of sums per snapshot. docs/closures.md defines the metrics."""

    full_state_update = False
    rows: list[Tensor]

    def __init__(self, closure: BaseClosure) -> None:
        super().__init__()
        self.pressures = closure.target.pressures
        self.extras = ["outside_training_range", *(f"boost_change_{x}" for x in self.pressures)]
        if self.pressures == PRESSURES and closure.sample_type == "cells":
            self.extras.append("unstable_share")
        if closure.target.rank:
            self.extras.append("mae_tensor")
        if closure.members > 1:
            self.extras += [f"spread_{name}" for name in self.pressures]
        self.extras += closure.extra_outputs
        self.add_state("rows", [], dist_reduce_fx="cat")

    def update(self, closure: BaseClosure, batch: Batch) -> None:
        """Score a batch of `SnapshotDataset`. The empty batch of an idle rank adds no row."""
        if not batch:
            self.rows.append(torch.zeros(0, dtype=torch.float64, device=self.device))
            return
        closure, fields = closure.with_reference(get_reference(batch)), batch["inputs"]
        inputs = closure.prepare_inputs(fields, *get_geometry(batch))
        members = closure.compute_members(inputs)
        predicted = closure.unpack_outputs(members.mean(dim=0), fields)
        outputs = [predicted, *predict_baselines(batch).values()]
        truth = torch.stack([batch["targets"][name].flatten() for name in self.pressures])
        values = torch.stack([x[name] for x in outputs for name in self.pressures])
        is_occupied = fields["n"].flatten() > 0
        sums = compute_error_sums(values.view(-1, *truth.shape), truth, is_occupied)

        extras: dict[str, Tensor | float] = {}
        if batch["is_held_out"]:
            extras = self._compute_extras(closure, batch, inputs, members, predicted)
        if batch["is_probed"]:
            extras |= self._probe(closure, batch, inputs, predicted)
        counts = len(is_occupied), int(is_occupied.count_nonzero())
        scalars = [
            *(batch[k] for k in _INFO[:4]),
            *counts,
            *(extras.get(k, nan) for k in self.extras),
        ]
        self.rows.append(torch.cat([sums.new_tensor(list(map(float, scalars))), sums.flatten()]))

    def compute(self) -> Tensor:
        return torch.cat(list(self.rows)) if isinstance(self.rows, list) else self.rows

    def compute_scores(self) -> Scores:
        """Pool the snapshots of all ranks. Every rank must call this."""
        shape = (len(_SUMS), len(CLOSURE_NAMES), len(self.pressures))
        names = (*_INFO, *self.extras)
        table = self.compute().numpy(force=True).reshape(-1, len(names) + np.prod(shape))
        table = table[table[:, 0].argsort()]
        column = dict(zip(names, table.T, strict=False))
        is_held_out = column["is_held_out"] > 0
        sums = dict(zip(_SUMS, table[:, len(names) :].T.reshape(*shape, -1), strict=True))
        errors = sums["absolute"] / column["cell_count"] / column["p0"]
        held_out = {name: x[..., is_held_out] for name, x in (sums | column).items()}
        pooled = _pool_snapshots(held_out)

        metrics: dict[str, float] = {}
        for row, closure in enumerate(CLOSURE_NAMES):
            group = "heldout" if closure == MODEL else f"baseline/{closure}"
            for name, values in pooled.items():
                pairs = zip(self.pressures, values[row].tolist(), strict=True)
                metrics |= {f"{group}/{name}_{pressure}": x for pressure, x in pairs}
        metrics |= {f"heldout/{k}": float(np.nanmean(held_out[k])) for k in self.extras}
        curves = {
            closure: dict(zip(self.pressures, values, strict=True))
            for closure, values in zip(CLOSURE_NAMES, errors, strict=True)
        }
        return Scores(metrics, column["time"], is_held_out, curves)

    def _compute_extras(
        self, closure: BaseClosure, batch: Batch, inputs: Fields, members: Tensor, predicted: Fields
    ) -> dict[str, Tensor | float]:
        calibration, extras = closure.calibration, dict[str, Tensor | float]()
        extras["outside_training_range"] = 1.0
        if not calibration.find_range_violations(closure.reference):
            features = closure.compute_ranged_features(inputs)
            low, high = features.new_tensor([calibration.feature_low, calibration.feature_high])
            excess = (features.clamp(low[:, None], high[:, None]) - features).abs_().sum(dim=0)
            extras["outside_training_range"] = (excess > 0).float().mean()
        if closure.target.rank:
            truth = torch.stack([batch["targets"][name].flatten() for name in closure.outputs])
            extras["mae_tensor"] = (members[:, :6].mean(dim=0) - truth).abs().mean() / batch["p0"]
        extras |= {name: predicted[name].mean() / batch["p0"] for name in closure.extra_outputs}
        if closure.members > 1:
            each = [closure.unpack_outputs(member, batch["inputs"]) for member in members]
            for name in self.pressures:
                # torch.std is far slower along so short an axis.
                squares = sum((result[name] - predicted[name]) ** 2 for result in each)
                spread = torch.as_tensor(squares / (len(each) - 1)).sqrt()
                extras[f"spread_{name}"] = spread.mean() / batch["p0"]
        return extras

    def _probe(
        self, closure: BaseClosure, batch: Batch, inputs: Fields, predicted: Fields
    ) -> dict[str, Tensor | float]:
        """Run the closure again in a moving frame, and with perturbed n and B."""
        fields, boosted, extras = batch["inputs"], predicted, dict[str, Tensor | float]()
        if {"v", "E"} & set(closure.inputs):
            # The same frames for every model and seed, so that their figures can be compared.
            unit = draws.uniform(0, 0, torch.tensor([batch["index"]], device=self.device), 3)
            velocity = (2 * unit - 1) * get_default_size("p_par", closure.reference)
            moved = boost(fields, velocity.reshape(3, *[1] * fields["n"].ndim))
            boosted = closure(moved, *get_geometry(batch))
        for name in self.pressures:
            change = (boosted[name] - predicted[name]).abs().mean()
            extras[f"boost_change_{name}"] = change / batch["p0"]
        if "unstable_share" in self.extras:
            count, random = fields["n"].numel(), np.random.default_rng(batch["index"])
            chosen = np.sort(random.choice(count, min(count, _MAX_PROBED_CELLS), replace=False))
            cells = {name: values[..., chosen] for name, values in inputs.items()}
            extras["unstable_share"] = find_unstable_cells(closure, cells).float().mean()
        return extras


def get_reference(batch: Batch) -> ReferenceState:
    return ReferenceState(**batch["reference"])


def get_geometry(batch: Batch) -> tuple[tuple[float, ...], tuple[bool, ...]]:
    return tuple(batch["grid"]["spacing"]), tuple(batch["grid"]["periodic"])


def predict_baselines(batch: Batch) -> dict[str, dict[str, Tensor]]:
    """Return the pressures of each analytic closure for a batch of `SnapshotDataset`."""
    closures = [baseline() for baseline in BASELINES]
    for closure in closures:
        closure.calibration.upstream = get_reference(batch)
    return {closure.name: closure(batch["inputs"]) for closure in closures}


def compute_error_sums(
    predicted: Float[Tensor, "closures pressures cells"],
    truth: Float[Tensor, "pressures cells"],
    is_occupied: Bool[Tensor, " cells"],
) -> Float[Tensor, "sums closures pressures"]:
    """Return the sums over cells that `_SUMS` names, in float64."""
    error = predicted - truth
    # Counting takes longer than all the rest, and most closures have nothing to count.
    counts = [
        row.new_zeros(()) if row.min() > 0 else (is_occupied & ~(row > 0)).count_nonzero()
        for row in predicted.flatten(0, 1)
    ]
    non_positive = torch.stack(counts).reshape(error.shape[:2])
    moments = (*_sum_values_and_squares(error), *_sum_values_and_squares(truth))
    parts = [error.abs().sum(dim=-1), *moments, truth.abs().sum(dim=-1), non_positive]
    return torch.stack(torch.broadcast_tensors(*parts))


def _sum_values_and_squares(values: Float[Tensor, "*rows cells"]) -> tuple[Tensor, Tensor]:
    """Centring first keeps the variance exact in float32."""
    mean, count = values.mean(dim=-1, keepdim=True), values.shape[-1]
    deviations = (values - mean).square_().sum(dim=-1).double()
    mean = mean[..., 0].double()
    return count * mean, deviations + count * mean**2


@np.errstate(divide="ignore", invalid="ignore")
def _pool_snapshots(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Reduce arrays with snapshots along the last axis to the metrics [closures, pressures]."""
    mean = {name: columns[name].sum(axis=-1) / columns["cell_count"].sum() for name in _SUMS}
    has_pressure = columns["size"] > 0
    ratios = np.where(has_pressure, columns["absolute"] / columns["size"], 0)
    return {
        "relative_error": ratios.sum(axis=-1) / has_pressure.sum(axis=-1),
        "mae": mean["absolute"] / columns["p0"].mean(),
        "fvu": (mean["error_squared"] - mean["error"] ** 2)
        / (mean["truth_squared"] - mean["truth"] ** 2),
        "non_positive": columns["non_positive"].sum(axis=-1) / columns["occupied_count"].sum(),
    }
