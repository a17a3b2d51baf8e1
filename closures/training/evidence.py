"""Collect the evidence for the trust test of a polynomial closure."""

from functools import reduce
from operator import add

import numpy as np
import torch
from torch import Tensor

from closures.data.diagnostics import HALVES
from closures.data.loaders import Batch
from closures.models.polynomial import Polynomial
from closures.sparse.trust import Evidence
from closures.training.single_pass import FoldAccumulator

_REGION_COUNT = 2 ** len(HALVES)
# Neighbouring cells and snapshots share their errors, so one row in this many counts.
_ROWS_PER_INDEPENDENT_ROW = 10


class EvidenceAccumulator:
    """Reduces the unboosted rows of each output by region, and the change that noise causes."""

    def __init__(self, closure: Polynomial) -> None:
        self.closure = closure
        self._accumulator = FoldAccumulator[tuple[str, str]](_REGION_COUNT)

    def add(self, batch: Batch, library: Tensor) -> None:
        """`library` [rows, terms] is that of the batch. A batch without diagnostics is skipped."""
        if "noise" not in batch or not batch["is_lab"].any():
            return
        closure, noise = self.closure, batch["noise"]
        perturbed = {name: batch["inputs"][name].double() + noise[name] for name in closure.inputs}
        change = closure.compute_library(closure.encode(perturbed)).T - library
        for index, name in enumerate(closure.outputs):
            mask = batch["is_lab"] & (batch["weights"][index] > 0)
            regions = batch["region"][mask].cpu().numpy()
            rows = {"lab": (library, batch["targets"]), "noise": (change, noise["targets"])}
            for kind, (columns, targets) in rows.items():
                values = (x[mask].double().cpu().numpy() for x in (columns, targets[index]))
                self._accumulator.add((name, kind), next(values), next(values), regions)

    def build_evidence(self, coefficients: torch.Tensor) -> dict[str, Evidence]:
        """Return the evidence for each output, given `coefficients` [outputs, terms]."""
        merged, evidence = self._accumulator.merge_ranks(), {}
        for name, values in zip(self.closure.outputs, coefficients.numpy(force=True), strict=True):
            if (name, "lab") not in merged:
                continue
            regions, lab = merged[name, "lab"].factors, merged[name, "lab"].merge_folds()
            halves = {
                f"on the {ordinal} half {label}": reduce(
                    add, (x for region, x in enumerate(regions) if region >> bit & 1 == half)
                )
                for bit, label in enumerate(HALVES)
                for half, ordinal in enumerate(("first", "second"))
            }
            change = np.linalg.norm(merged[name, "noise"].merge_folds().r @ np.append(values, -1))
            evidence[name] = Evidence(
                lab,
                {label: factor for label, factor in halves.items() if factor.rows},
                float(change / lab.norms[-1]),
                max(lab.rows / _ROWS_PER_INDEPENDENT_ROW, min(lab.rows, 100)),
            )
        return evidence
