"""Build the report of a tested closure."""

import numpy as np
import torch
from matplotlib.figure import Figure

from closures.data.closure_datamodule import ClosureDataModule
from closures.data.datasets import SnapshotDataset
from closures.errors import ParameterError
from closures.models.analytic import MODEL
from closures.physics.reconnection import compute_reconnected_fraction
from closures.report.content import Cell, Formula, Report, Table
from closures.report.equations import add_verdicts, describe_verdict
from closures.report.figures import plot_errors_against_time, plot_pressure_maps
from closures.report.path_figure import draw_path
from closures.runtime.validation import Number, validated_dataclass
from closures.sparse.trust import Verdict
from closures.training.closure_module import ClosureModule
from closures.training.loading import describe_range_violations
from closures.training.metrics import predict_baselines

_SYMBOLS = {"p_par": r"p_\parallel", "p_perp": r"p_\perp"}
_COLUMNS = {
    "relative_error": "relative error",
    "mae": "error / P0",
    "fvu": "FVU",
    "non_positive": "fraction <= 0",
}
_MAX_DESCRIBED_RUNS = 8


@validated_dataclass
class ClosureReporter:
    """The maps show the held-out snapshot nearest to `map_time`.

    `reconnected_flux` adds the reconnected fraction of a double current sheet to errors.csv.
    """

    map_time: Number = 600.0
    reconnected_flux: bool = False

    def __call__(self, module: ClosureModule, datamodule: ClosureDataModule) -> Report:
        dataset = datamodule.test_dataset
        report = Report(metrics=module.scores.metrics | module.validation_metrics)
        _add_scores(report, module, dataset.p0)
        _add_curves(report, module, dataset, self.reconnected_flux)
        _add_maps(report, module, dataset, self.map_time)
        _add_formulas(report, module)
        _add_run_notes(report, module, dataset)
        return report


def _add_scores(report: Report, module: ClosureModule, p0: float) -> None:
    scores, metrics = module.scores, report.metrics
    times = scores.times[scores.is_held_out]
    span = f"{len(times)} held-out snapshots, t = {min(times):g} to {max(times):g} (P0 = {p0:g})"
    for pressure in module.closure.target.pressures:
        rows: list[list[Cell]] = []
        for name in scores.errors:
            group = "heldout" if name == MODEL else f"baseline/{name}"
            keys = (*_COLUMNS, "boost_change")
            rows.append([name, *(metrics.get(f"{group}/{key}_{pressure}") for key in keys)])
        header = ["closure", *_COLUMNS.values(), "boost change / P0"]
        report.tables.append(Table(f"{pressure} on {span}", header, rows))
    members = module.closure.members
    templates = {
        "val/relative_error": "The relative error on the validation data is {:.3g}.",
        **{
            f"heldout/spread_{x}": f"The {members} members differ by {{:.2g}} P0 in {x}."
            for x in _SYMBOLS
        },
        **{
            f"heldout/{x}_uncertainty": f"It expects an error of {{:.2g}} P0 in {x}."
            for x in _SYMBOLS
        },
        "heldout/mae_tensor": "The six components of the tensor have a mean error of {:.3g} P0.",
        "heldout/unstable_share": "In a fluid, short waves would grow in {:.1%} of held-out cells.",
        "heldout/outside_training_range": "{:.1%} of held-out cells leave the training range.",
    }
    report.notes += [text.format(metrics[key]) for key, text in templates.items() if key in metrics]


def _add_curves(
    report: Report, module: ClosureModule, dataset: SnapshotDataset, flux: bool
) -> None:
    scores = module.scores
    # Several runs are averaged at the times that they have in common.
    times, time_index = np.unique(scores.times, return_inverse=True)
    is_early, counts = ~scores.is_held_out, np.bincount(time_index)
    columns = {"time": times, "held_out": (np.bincount(time_index, is_early) == 0).astype(float)}
    t_max = max(info.split.t_max for info in dataset.snapshots)
    for pressure in module.closure.target.pressures:
        curves = {
            k: np.bincount(time_index, x[pressure]) / counts for k, x in scores.errors.items()
        }
        columns.update({f"{name}/{pressure}": curve for name, curve in curves.items()})
        report.figures[f"error_{pressure}"] = plot_errors_against_time(
            times, curves, pressure, t_max
        )
        if is_early.any():
            error = scores.errors[MODEL][pressure][is_early].mean()
            report.metrics[f"train/mae_{pressure}"] = float(error)
    if flux:
        columns["reconnected"] = np.bincount(time_index, _measure_reconnection(dataset)) / counts
    rows = np.column_stack(list(columns.values())).tolist()
    report.series["errors"] = Table("Mean |error| / P0 against time", list(columns), rows)


def _measure_reconnection(dataset: SnapshotDataset) -> list[float]:
    fractions = []
    for info in dataset.snapshots:
        run = info.split.run
        if run.periodic != (True, True):
            reason = f"{run.source} is not a periodic 2D run."
            raise ParameterError.from_value("reconnected_flux", "true", reason)
        initial, current = (run[i]["B"] for i in (int(run.having(["B"])[0]), info.snapshot_index))
        fractions.append(compute_reconnected_fraction(current, initial, run.spacing))
    return fractions


@torch.no_grad()
def _add_maps(report: Report, module: ClosureModule, dataset: SnapshotDataset, time: float) -> None:
    distances = np.where(module.scores.is_held_out, abs(module.scores.times - time), np.inf)
    index = int(distances.argmin())
    batch = dataset[index]
    predictions = {MODEL: module.cpu().predict_step(batch), **predict_baselines(batch)}
    for pressure in module.closure.target.pressures:
        report.figures[f"maps_{pressure}"] = plot_pressure_maps(
            batch["targets"][pressure].numpy() / dataset.p0,
            {name: values[pressure].numpy() / dataset.p0 for name, values in predictions.items()},
            dataset.snapshots[index].split.run.grid,
            f"{pressure} / P0 at t = {batch['time']:g}",
        )


def _add_formulas(report: Report, module: ClosureModule) -> None:
    equations, verdicts = {}, {}
    for name, (text, latex) in module.closure.formulas().items():
        report.formulas.append(Formula(f"{name} = {text}", f"{_SYMBOLS.get(name, name)} = {latex}"))
        details = dict(module.details.get(name, {}))
        if curve := details.pop("path", None):
            figure = report.figures[f"size_{name}"] = Figure((5.2, 3.8))
            axes = figure.add_axes((0.17, 0.13, 0.8, 0.8), title=name)
            draw_path(axes, curve)
            axes.legend(frameon=False)
        if details.get("status", "converged") != "converged":
            report.notes.append(f"{name}: {details['status']}.")
        if "terms" in details:
            report.metrics[f"terms_{name}"] = len(details["terms"])
        if "velocity_terms" in details:
            report.metrics[f"velocity_terms_{name}"] = details.pop("velocity_terms")
        if "verdict" in details:
            verdicts[name] = Verdict(**details.pop("verdict"))
            details |= describe_verdict(verdicts[name])
        equations[name] = {**details, "text": text, "latex": latex}
    if verdicts:
        add_verdicts(report, verdicts)
    if equations:
        report.documents["equations"] = equations


def _add_run_notes(report: Report, module: ClosureModule, dataset: SnapshotDataset) -> None:
    splits = list({id(info.split): info.split for info in dataset.snapshots}.values())
    notes, upstream = [], module.closure.calibration.upstream
    for number, split in enumerate(splits):
        run = split.run
        if number < _MAX_DESCRIBED_RUNS:
            scored = f"t_max = {split.t_max:g}" if split.early else "all times are held out"
            notes.append(f"{run.source}: {scored}; upstream {split.reference}.")
        if split.reference != upstream and report.formulas:
            notes.append(f"The formulas are in the units of the training run: upstream {upstream}.")
        notes += describe_range_violations(module.closure.with_reference(split.reference))
        notes += run.metadata.get("caveats", [])
        if split.skipped_count:
            notes.append(
                f"{split.skipped_count} of {len(run)} snapshots of {run.source} lack a quantity "
                "that the closure needs, and were left out."
            )
    report.notes += dict.fromkeys(notes)
