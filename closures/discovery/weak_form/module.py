"""The LightningModule of weak-form discovery."""

from dataclasses import asdict
from typing import Any

import torch

from closures.discovery.weak_form.fields import Variables
from closures.discovery.weak_form.library import Method
from closures.sparse.equation import Equation
from closures.sparse.factor import Factor
from closures.sparse.weak import WeakForm
from closures.training.single_pass import SinglePassModule, gather_from_ranks


class WSINDyModule(SinglePassModule):
    """Reduces each run to a weak form, pools runs and ranks, and solves each draw of the noise.

    The keyword arguments are those of `Method`. After the fit, `draws` holds the equations of
    every draw, and `form` the weak form of the first.
    """

    def __init__(self, **method: Any) -> None:
        super().__init__()
        self.method = Method(**method)
        self.save_hyperparameters(asdict(self.method), logger=False)
        self.variables: Variables | None = None
        self.draws: list[dict[str, Equation]] = []

    @property
    def equations(self) -> dict[str, Equation]:
        """The equations of the first draw, by name."""
        return self.draws[0]

    def on_train_epoch_start(self) -> None:
        self._incomplete: dict[int, WeakForm] = {}
        self._solved: dict[int, dict[str, Equation]] = {}

    def accumulate(self, batch: Any) -> None:
        """Add a `RunBatch`."""
        self._set_variables(batch.variables)
        self._run_count = batch.run_count
        self._add_form(batch.draw, self.discovery.compute_weak_form(batch.samples, batch.run_count))

    def solve(self) -> None:
        """Rank 0, which has the first batch, completes the draws and shares the result."""
        parts, record = gather_from_ranks((self._incomplete, self._solved)), None
        self._incomplete = {}
        if self.trainer.is_global_zero:
            for incomplete, solved in parts:
                self._solved |= solved
                for draw, form in incomplete.items():
                    self._add_form(draw, form)
            self.draws = [equations for _, equations in sorted(self._solved.items())]
            record = self.build_record()
        self.load_record(gather_from_ranks(record)[0])

    def _set_variables(self, variables: Variables) -> None:
        if variables != self.variables:
            self.variables, self.discovery = variables, self.method.build_discovery(variables)

    def _add_form(self, draw: int, form: WeakForm) -> None:
        """Solve a draw as soon as it has all runs, so that memory does not grow with the draws."""
        if draw in self._incomplete:
            form = self._incomplete.pop(draw) + form
        if len(form.windows) < self._run_count:
            self._incomplete[draw] = form
            return
        self._solved[draw] = self.discovery.find_equations(form)
        if draw == 0:
            self.form = form

    def build_record(self) -> dict[str, Any]:
        if not (self.draws and self.variables):
            return {"kind": "equations", "draws": []}
        factor = self.form.factor
        return {
            "kind": "equations",
            "variables": asdict(self.variables),
            "draws": [{name: e.to_record() for name, e in draw.items()} for draw in self.draws],
            "factor": [torch.from_numpy(factor.r), torch.from_numpy(factor.sums), factor.rows],
            "windows": list(self.form.windows),
        }

    def load_record(self, record: dict[str, Any]) -> None:
        self.draws = [
            {name: Equation.from_record(entry) for name, entry in draw.items()}
            for draw in record["draws"]
        ]
        # Format 1 does not say which terms the factor has.
        if "variables" not in record:
            return
        self._set_variables(Variables(**record["variables"]))
        r, sums, rows = record["factor"]
        factor = Factor(r.numpy(), sums.numpy(), rows)
        self.form = WeakForm(self.discovery.terms, factor, tuple(record["windows"]))
