"""Take a closure's normalisation and valid range from its training batches."""

from collections.abc import Iterable
from copy import deepcopy
from itertools import islice

import torch

from closures.data.loaders import Batch
from closures.errors import InputError
from closures.models.base import BaseClosure
from closures.models.calibration import Calibration
from closures.physics.reference_state import ReferenceState

_MAX_BATCH_COUNT = 64


@torch.no_grad()
def normalize_closure(closure: BaseClosure, sample: Batch) -> None:
    """Set the constants of `closure` and the unit of its loss from `sample`, a large batch."""
    closure.adapt_to_inputs(sample["inputs"], sample["targets"])
    scale = sample["targets"].flatten(1).double().std(dim=1, correction=0)
    if closure.target.rank:
        # One scale for all components, so that no direction weighs more.
        scale = scale.mean().expand_as(scale)
    closure.calibration.target_scale = scale.clamp_min(
        1e-3 * closure.calibration.upstream.p
    ).tolist()


@torch.no_grad()
def extend_feature_range(closure: BaseClosure, batches: Iterable[Batch]) -> None:
    """Widen the feature range in the calibration of `closure` to cover `batches`."""
    calibration = closure.calibration
    bounds = [
        bound.cpu()
        for batch in batches
        for bound in closure.compute_ranged_features(batch["inputs"]).aminmax(dim=1)
    ]
    bounds += [torch.tensor(x) for x in (calibration.feature_low, calibration.feature_high) if x]
    low, high = torch.stack(bounds).aminmax(dim=0)
    calibration.feature_low, calibration.feature_high = low.tolist(), high.tolist()


def calibrate_from_loader(
    closure: BaseClosure, batches: Iterable[Batch], calibration: Calibration | None
) -> None:
    """Calibrate `closure` on the first `batches`, for a fit without a `ClosureDataModule`.

    `calibration` is that of the DataModule that made the batches. Without one, the means of the
    rows serve as the upstream state.
    """
    if closure.sample_type == "cells" and not closure.is_local:
        raise InputError(
            "A non-local closure needs its surroundings in the batches. Pass the DataModule to the "
            "Trainer, or call datamodule.configure(closure) first."
        )
    sample, *_ = first = list(islice(batches, _MAX_BATCH_COUNT))
    if closure.sample_type == "cells":
        inputs = {k: torch.cat([x["inputs"][k] for x in first], dim=-1) for k in sample["inputs"]}
        sample = {"inputs": inputs, "targets": torch.cat([x["targets"] for x in first], dim=-1)}
    means = sample["inputs"]["n"], sample["inputs"]["B"].norm(dim=0), sample["targets"].abs()
    upstream = ReferenceState(*(float(values.mean()) for values in means))
    closure.calibration = deepcopy(calibration) or Calibration(upstream)
    normalize_closure(closure, sample)
    extend_feature_range(closure, [sample])
