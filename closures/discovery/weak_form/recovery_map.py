"""The cells of a map: one simulation each, fitted under many draws of the noise."""

import json
from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import asdict, dataclass, replace
from math import prod
from pathlib import Path
from time import process_time
from typing import Annotated, Any, get_type_hints
from warnings import catch_warnings

import numpy as np
from pydantic import Field

from closures.discovery.weak_form.fields import FieldSet
from closures.discovery.weak_form.library import Method
from closures.discovery.weak_form.scoring import RecoveryCounts
from closures.errors import InputError, ParameterError, RegressionError, prefix_keys
from closures.runtime.files import write_text
from closures.runtime.hashing import compute_digest
from closures.runtime.processes import open_process_pool
from closures.runtime.progress import ProgressCallback
from closures.runtime.resources import require_memory
from closures.runtime.validation import Count, Number, validated_dataclass
from closures.simulate.mhd import MHDProblem
from closures.simulate.problem import ResourceEstimate
from closures.sparse.diagnostics import compute_entropies
from closures.sparse.mstls import MSTLS
from closures.sparse.terms import Term

Outcome = dict[str, Any]


@validated_dataclass
class Axis:
    """`count` evenly spaced values of the problem's parameter `key`, ends included."""

    key: str
    start: Number
    stop: Number
    count: Annotated[Count, Field(le=200)]

    def __post_init__(self) -> None:
        if self.count > 1 and self.stop <= self.start:
            raise ParameterError.from_value("stop", self.stop, f"It must exceed {self.start:g}.")

    @property
    def values(self) -> list[float]:
        return [float(f"{x:.12g}") for x in np.linspace(self.start, self.stop, self.count)]


@dataclass(frozen=True)
class MapCell:
    """One simulation of `problem`, fitted by `method` under `draws` draws of `noise`."""

    problem: MHDProblem
    method: Method
    noise: float
    draws: int
    seed: int

    @property
    def file_name(self) -> str:
        """A digest of everything that determines the outcome."""
        return f"{compute_digest([repr(self), self.problem.version])[:16]}.json"

    def estimate_cost(self) -> ResourceEstimate:
        """Return the cost on one core of an AMD EPYC."""
        cost = self.problem.cost()
        points = prod(self.problem.grid.shape) * self.problem.dumps
        fit = (
            0.02 + 4.2e-7 * points if isinstance(self.method.rule, MSTLS) else 0.06 + 7e-7 * points
        )
        memory = 3 * 10**8 + cost.memory_bytes + 4 * cost.disk_bytes
        return ResourceEstimate(cost.seconds + self.draws * fit, memory, 10**4)

    def measure(self) -> Outcome:
        """Simulate and fit. Return plain values by equation, and warnings as `remarks`."""
        start = process_time()
        with catch_warnings(record=True, action="always", category=UserWarning) as caught:
            run = self.problem.run(threads=1)
        remarks = [str(warning.message) for warning in caught]
        try:
            equations = self._fit_draws(FieldSet.from_runs([run]), remarks)
        except InputError as error:
            equations, remarks = {}, [*remarks, str(error)]
        return {"equations": equations, "remarks": remarks, "seconds": process_time() - start}

    def _fit_draws(self, clean: FieldSet, remarks: list[str]) -> dict[str, Any]:
        discovery = self.method.build_discovery(clean.variables)
        recovery = RecoveryCounts(discovery, clean.variables)
        stream = int(compute_digest(repr(self.problem).encode())[:16], 16)
        evolved = {
            n: Term(s.target.powers) for n, s in discovery.searches.items() if recovery.known[n]
        }
        outcome: dict[str, Any] = {
            name: asdict(entropy)
            for name, entropy in compute_entropies(clean.samples[0], evolved).items()
        }
        errors, first_form = [], None
        for draw in range(self.draws if evolved else 0):
            form = discovery.compute_weak_form(
                clean.with_noise(self.noise, [self.seed, draw, stream]).samples[0]
            )
            try:
                recovery.add(discovery.find_equations(form))
            except RegressionError as error:
                errors.append(str(error))
            else:
                recovery.add_true_only(form)
                first_form = first_form or form
        if errors:
            remarks.append(f"{len(errors)} of {self.draws} draws were not fitted. {errors[0]}")
        for name in outcome:
            if first_form and name in recovery.counts:
                outcome[name] |= {
                    **recovery.counts[name],
                    "similarity": recovery.compute_similarity(name, first_form),
                }
        return outcome


def build_cells(template: MapCell, x: Axis, y: Axis) -> list[MapCell]:
    """Return `template` at every pair of values, row by row with x fastest."""
    hints = get_type_hints(type(template.problem))
    keys = [key for key, hint in hints.items() if hint in (float, float | None)]
    for name, axis in (("x", x), ("y", y)):
        if axis.key not in keys:
            raise ParameterError.from_value(
                f"{name}.key", axis.key, f"Use one of: {', '.join(keys)}."
            )
        keys.remove(axis.key)
    pairs: list[dict[str, Any]] = [{x.key: a, y.key: b} for b in y.values for a in x.values]
    with prefix_keys("problem"):
        return [replace(template, problem=replace(template.problem, **pair)) for pair in pairs]


def estimate_total_cost(cells: Sequence[MapCell], worker_count: int) -> ResourceEstimate:
    costs = [cell.estimate_cost() for cell in cells]
    worker_count = max(1, min(worker_count, len(cells)))
    return ResourceEstimate(
        sum(cost.seconds for cost in costs) / worker_count,
        worker_count * max((cost.memory_bytes for cost in costs), default=0),
        sum(cost.disk_bytes for cost in costs),
    )


def measure_cells(
    cells: Sequence[MapCell], directory: Path, worker_count: int, report_progress: ProgressCallback
) -> None:
    """Measure `cells` in `worker_count` processes, and save each outcome in `directory`."""
    memory = estimate_total_cost(cells, worker_count).memory_bytes
    require_memory("The map", memory, "Use fewer workers or cells.")
    seconds = {cell.file_name: cell.estimate_cost().seconds for cell in cells}
    # The longest start first, so that the workers finish at about the same time.
    cells = sorted(cells, key=lambda cell: -seconds[cell.file_name])
    done, total = 0.0, sum(seconds.values())
    with open_process_pool(max(1, min(worker_count, len(cells)))) as pool:
        file_names = {pool.submit(cell.measure): cell.file_name for cell in cells}
        for future in as_completed(file_names):
            write_text(directory / file_names[future], json.dumps(future.result()))
            done += seconds[file_names[future]]
            report_progress(round(done / total, 9))


def read_outcome(cell: MapCell, directory: Path) -> Outcome:
    path = directory / cell.file_name
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Delete it, and it will be made again.") from error
