"""The report of a weak-form discovery: its equations and diagnostics."""

from collections import Counter
from dataclasses import asdict
from statistics import fmean

from matplotlib.figure import Figure

from closures.discovery.weak_form.datamodule import WSINDyDataModule
from closures.discovery.weak_form.module import WSINDyModule
from closures.discovery.weak_form.scoring import (
    RecoveryCounts,
    build_known_equations,
    is_ideal_mhd,
    select_from_true_terms,
)
from closures.discovery.weak_form.similarity import (
    build_wrong_terms_table,
    plot_gram_matrices,
    plot_similarity,
)
from closures.errors import InputError
from closures.physics import mhd
from closures.report.content import Cell, Report, Table
from closures.report.equations import build_equation_report
from closures.runtime.validation import validated_dataclass
from closures.sparse.diagnostics import compute_entropies, compute_gram_matrix
from closures.sparse.terms import Term


@validated_dataclass
class WSINDyReport:
    """The `report` group of the WSINDy experiments, which has no settings."""

    def __call__(self, module: WSINDyModule, datamodule: WSINDyDataModule) -> Report:
        return build_wsindy_report(module, datamodule)


def build_wsindy_report(module: WSINDyModule, data: WSINDyDataModule) -> Report:
    """The equations are those of the first draw of the noise, and the counts are over all."""
    variables, equations = data.fields.variables, module.equations
    if not equations:
        raise InputError(
            f"{data.runs[0].source}: no field changes in time. Use a run that evolves."
        )
    symbols = mhd.SYMBOLS if variables.is_mhd else None
    report = build_equation_report(equations, build_known_equations(variables), symbols)
    report.tables += [
        _build_windows_table(module, data),
        _build_entropy_table(module, data, report),
    ]
    report.figures["gram"] = _plot_library_grams(module)
    if is_ideal_mhd(variables):
        _compare_with_mhd(module, data, report)
    elif len(module.draws) > 1:
        report.tables.append(_build_forms_table(module))
    report.metrics["equations/mean_lab_residual"] = fmean(
        e.lab_residual for e in equations.values()
    )
    report.notes += dict.fromkeys(x for run in data.runs for x in run.metadata.get("caveats", ()))
    for name, equation in equations.items():
        if not variables.is_mhd and (nuisance := equation.details.get("nuisance")):
            listed = ", ".join(f"{value:.3g} {term}" for term, value in nuisance.items())
            report.notes.append(f"Left out of {name} as the solver's truncation error: {listed}.")
    if variables.static:
        report.notes.append(f"Static, and so factors only: {', '.join(variables.static)}.")
    if skipped := sum(window["skipped"] for window in module.form.windows):
        report.notes.append(f"{skipped} windows in time span a long gap and were left out.")
    if constants := [f"{name} = {value:.6g}" for name, value in variables.constants.items()]:
        report.notes.append(f"Constant, and so in no term: {', '.join(constants)}.")
    if asymmetric := [name for name, e in equations.items() if e.details.get("symmetric") is False]:
        report.notes.append(
            f"Fitted without the symmetries, which fit worse: {', '.join(asymmetric)}."
        )
    return report


def _build_windows_table(module: WSINDyModule, data: WSINDyDataModule) -> Table:
    keys = ("half_widths", "strides", "counts")
    rows = [
        [window["source"], *(" x ".join(map(str, window[key])) for key in keys)]
        for window in module.form.windows
    ]
    title = f"Test functions along {', '.join(data.fields.variables.axes)}, t"
    return Table(title, ["run", "half-widths", "strides", "windows"], rows)


def _build_entropy_table(module: WSINDyModule, data: WSINDyDataModule, report: Report) -> Table:
    evolved = {name: Term(equation.target.powers) for name, equation in module.equations.items()}
    by_run = [
        (samples.source, compute_entropies(samples, evolved)) for samples in data.fields.samples
    ]
    for name, entry in report.documents["equations"].items():
        entry["entropy"] = [asdict(found[name]) for _, found in by_run]
    rows: list[list[Cell]] = [
        [source, name, entropy.shannon, entropy.differential]
        for source, found in by_run
        for name, entropy in found.items()
    ]
    return Table("Entropy before the noise", ["run", "quantity", "Shannon", "differential"], rows)


def _build_forms_table(module: WSINDyModule) -> Table:
    forms = Counter(
        (name, ", ".join(map(str, equation.terms)), equation.trusted)
        for equations in module.draws
        for name, equation in equations.items()
    )
    rows: list[list[Cell]] = [[*form, count] for form, count in forms.most_common()]
    return Table(
        "Terms over the draws of the noise", ["equation", "terms", "trusted", "draws"], rows
    )


def _plot_library_grams(module: WSINDyModule) -> Figure:
    names_by_library: dict[tuple[Term, ...], list[str]] = {}
    for name in module.equations:
        names_by_library.setdefault(module.discovery.searches[name].library, []).append(name)
    return plot_gram_matrices(
        {
            ", ".join(names): compute_gram_matrix(
                module.form.build_regression(module.equations[names[0]].target, library)
            )
            for library, names in names_by_library.items()
        }
    )


def _compare_with_mhd(module: WSINDyModule, data: WSINDyDataModule, report: Report) -> None:
    recovery = RecoveryCounts(module.discovery, data.fields.variables)
    for equations in module.draws:
        recovery.add(equations)
    rows: list[list[Cell]] = []
    for name, entry in report.documents["equations"].items():
        counts, known = recovery.counts[name], recovery.known[name]
        kept = select_from_true_terms(module.discovery, module.form, name, known)
        entry["true_terms_only"] = {str(term): value for term, value in kept.items()}
        entry["euler_limit"] = (
            recovery.is_euler(name, module.equations[name]) and not entry["exact"]
        )
        if entry["euler_limit"]:
            report.notes.append(f"{name} is the Euler equation: ideal MHD without its B terms.")
        report.metrics[f"{name}/exact_share"] = counts["exact"] / counts["draws"]
        euler = counts["euler"] if set(recovery.euler.get(name, known)) != set(known) else None
        rows.append(
            [name, counts["exact"], euler, counts["trusted"], f"{len(kept)} of {len(known)}"]
        )
    report.metrics["equations/all_exact_share"] = recovery.all_exact / len(module.draws)
    header = ["equation", "exact", "Euler limit", "trusted", "kept of the true terms alone"]
    report.tables.append(Table(f"Against ideal MHD, of {len(module.draws)} fitted", header, rows))

    similarity = {
        name: recovery.compute_similarity(name, module.form)
        for name in module.equations
        if recovery.wrong[name]
    }
    if similarity:
        report.tables.append(build_wrong_terms_table(similarity))
    for name, values in similarity.items():
        report.figures[f"likeness_{name}"] = plot_similarity(values, f"Wrong terms for {name}")
