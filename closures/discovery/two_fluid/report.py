"""The report of a two-fluid fit, scored against the true equations."""

from dataclasses import replace
from statistics import fmean, median
from typing import Literal

from closures.discovery.two_fluid import studies
from closures.discovery.two_fluid.datamodule import TwoFluidDataModule
from closures.discovery.two_fluid.module import TwoFluidModule
from closures.discovery.two_fluid.problems import format_block
from closures.discovery.two_fluid.scoring import SeedGroup, compute_std, group_by_settings
from closures.discovery.two_fluid.windows import get_particle_shape
from closures.io.run import Species
from closures.physics.lorentz import FIELD_COMPONENTS
from closures.physics.moments import MOMENTS
from closures.report.content import Report, Table
from closures.report.equations import build_equation_report
from closures.runtime.validation import validated_dataclass
from closures.sparse.printing import format_term_latex

# Above the bias of the force terms in boxes.
_CHARGE_TO_MASS_TOLERANCE = 0.2
_STUDIES = {
    "compare": studies.add_frame_comparison,
    "gamma": studies.add_gamma_scan,
    "samples": studies.add_sample_scan,
    "spurious": studies.add_spurious_term,
}


@validated_dataclass
class TwoFluidReporter:
    """`study` names the figures of arXiv:2506.14048 to add."""

    study: Literal["compare", "gamma", "samples", "spurious"] | None = None

    def __call__(self, module: TwoFluidModule, data: TwoFluidDataModule) -> Report:
        """Report the equations of the last setting and the first seed."""
        groups = group_by_settings(module.results, data.runs[0])
        main = groups[-1]
        first = main.results[0]
        equations = {
            name: replace(equation, details={**equation.details, **_describe_seeds(main, name)})
            for name, equation in first.equations.items()
        }
        report = build_equation_report(equations, main.known[0], _build_symbols(data))
        report.notes += _list_notes(module, data)
        report.notes += _check_charge_to_mass(main, data.runs[0].species)
        residuals = [equation.lab_residual for equation in equations.values()]
        report.metrics["equations/mean_lab_residual"] = fmean(residuals or [1.0])
        if main.names:
            measures = {name: main.get_scores("invariance", name)[0] for name in main.names}
            report.metrics["equations/invariance"] = fmean(measures.values())
            report.metrics |= {f"{name}/invariance": value for name, value in measures.items()}
        if len(module.results) > 1:
            _add_seed_statistics(report, groups)
        if self.study is not None:
            _STUDIES[self.study](report, groups, data.dataset)
        else:
            report.figures["sizes"] = studies.draw_size_curves(first.curves)
        return report


def _describe_seeds(main: SeedGroup, name: str) -> dict[str, object]:
    extras: dict[str, object] = {}
    if name in main.names:
        extras["invariance"] = main.get_scores("invariance", name)[0]
    if len(main.results) > 1:
        extras["over_seeds"] = {
            str(term): {"mean": values.mean(), "std": values.std(ddof=1)}
            for term, values in main.get_coefficients(name).items()
        }
    return extras


def _add_seed_statistics(report: Report, groups: list[SeedGroup]) -> None:
    """Add the means over seeds, ahead of the other metrics, and the table of all fits."""
    main, rows = groups[-1], []
    if not main.names:
        return
    keys = ("samples", "rows", "copies", "gamma_max")
    for group in groups:
        error, exact = group.get_scores("error"), group.get_scores("exact")
        rows.append(
            [
                *(group.settings[key] for key in keys),
                f"{exact.mean():.0%}",
                *(float(x) for x in (error.mean(), compute_std(error))),
                float(group.get_scores("invariance").mean()),
            ]
        )
    header = [*keys, "exact", "coefficient error", "std", "invariance"]
    report.tables.append(Table(f"Means of {len(main.results)} seeds", header, rows))
    report.metrics = {
        "seeds/mean_coefficient_error": float(main.get_scores("error").mean()),
        "seeds/std_coefficient_error": float(compute_std(main.get_scores("error"))),
        "seeds/exact_share": float(main.get_scores("exact").mean()),
        "seeds/invariance": float(main.get_scores("invariance").mean()),
        **report.metrics,
    }
    measures = ("error", "absolute_error", "invariance", "exact")
    report.series["trials"] = Table(
        "Every fit",
        [*keys, "seed", "equation", *measures],
        [
            [
                *(result.settings[key] for key in (*keys, "seed")),
                name,
                *(float(group.get_scores(measure, name)[index]) for measure in measures),
            ]
            for group in groups
            for index, result in enumerate(group.results)
            for name in group.names
        ],
    )


def _check_charge_to_mass(main: SeedGroup, species: Species | None) -> list[str]:
    """Return a note if the trusted force terms contradict the stated charge and mass."""
    equations = main.results[0].equations
    ratios = [
        equations[name].terms.get(term, 0.0) / value
        for name in main.names
        for term, value in main.known[0][name].items()
        if equations[name].trusted and not term.factors[0].startswith("d_")
    ]
    if not (species and ratios) or abs(median(ratios) - 1) < _CHARGE_TO_MASS_TOLERANCE:
        return []
    stated = species.charge / species.mass
    return [
        f"The force terms give q/m = {median(ratios) * stated:.3g}, but the run states "
        f"{stated:.3g}, on which the coefficient errors are based. Check data.mass and data.charge."
    ]


def _list_notes(module: TwoFluidModule, data: TwoFluidDataModule) -> list[str]:
    availability, segments = data.dataset.availability, data.dataset.segments
    equations = module.results[-1].equations
    notes = [caveat for run in availability.runs for caveat in run.metadata.get("caveats", [])]
    notes += [availability.describe_missing()] if availability.missing else []
    unboosted = [name for name in equations if name not in availability.mixed]
    if unboosted and any(fit.boosts.copies for fit in data.fits):
        notes.append(
            f"Fitted in the lab frame alone: {', '.join(unboosted)}. A boost needs blocks that "
            "are kinetic moments or fields, and every moment that it mixes with them."
        )
    if zero := [name for name in availability.problems if name not in equations]:
        notes.append(f"Left out, because their left side is zero: {', '.join(zero)}.")
    for segment in [s for s in segments if not s.is_consecutive][:1]:
        notes.append(
            f"{segment.run.source} has no consecutive steps, so time derivatives come from "
            f"snapshots {segment.spacing[0]:g} apart and miss anything faster. For the fast "
            "terms, dump about 30 consecutive steps."
        )
    unshaped = [run for run in availability.runs if get_particle_shape(run) is None]
    if data.window.corrects_shape and data.custom_problem is None and unshaped:
        notes.append(
            f"{unshaped[0].source} is averaged or does not state its particles' shape, so "
            "force terms are not corrected for it, and may come out about 1% low."
        )
    if (count := data.dataset.sampler.volume_count) < max(fit.samples for fit in data.fits):
        notes.append(f"The data has only {count} distinct volumes, fewer than data.samples.")
    if data.custom_problem is None and availability.runs[0].species is None:
        notes.append("The run does not state a charge and mass, so nothing is scored.")
    return list(dict.fromkeys(notes))


def _build_symbols(data: TwoFluidDataModule) -> dict[str, str]:
    symbols = {name: f"{name[0]}_{name[1]}" for name in FIELD_COMPONENTS}
    for name in MOMENTS[1:]:
        parts = [rf"\{p}" if p == "gamma" else f"{p[0]}_{p[1]}" for p in name.split("_")[1:]]
        symbols[name] = rf"n \overline{{{' '.join(parts)}}}"
    for problem in data.dataset.plan.problems.values():
        for block in problem.blocks:
            latex = format_term_latex(block, symbols)
            symbols.setdefault(
                format_block(block),
                latex if block.derivative or block.degree == 1 else f"({latex})",
            )
    return symbols
