"""Which equations can be fitted to some runs, and in which frames. This does not import torch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from closures.discovery.two_fluid.frames import find_mixed_factors
from closures.discovery.two_fluid.problems import RegressionProblem, build_two_fluid_problems
from closures.discovery.two_fluid.segments import MIN_POINTS, TimeSegment, find_segments
from closures.discovery.two_fluid.variables import Variable, list_variables
from closures.errors import InputError
from closures.io.run import AXES, Run
from closures.physics.lorentz import FIELD_COMPONENTS
from closures.physics.moments import INDICES, MOMENTS
from closures.sparse.terms import Term

_FLUID_QUANTITIES = {"continuity": ("n", "v"), "momentum": ("n", "v", "u", "P")}
_KINETIC_HINT = (
    "For every moment, dump the particles on about 30 consecutive steps, or run "
    "`closures simulate problem=two_fluid`."
)


@dataclass(frozen=True, eq=False)
class EquationAvailability:
    """The `problems` that `runs` allow, and the `missing` variables of each other equation.

    `variables` has one mapping per run. `mixed` has an entry for each problem that can be
    boosted: the lab-frame factors that the boosts mix into it.
    """

    runs: Sequence[Run]
    variables: Sequence[Mapping[str, Variable]]
    problems: Mapping[str, RegressionProblem]
    missing: Mapping[str, Sequence[str]]
    mixed: Mapping[str, Sequence[Term]]

    @classmethod
    def from_runs(
        cls,
        runs: Sequence[Run],
        equations: Sequence[str] | None = None,
        custom: RegressionProblem | None = None,
        degree: int = 2,
    ) -> EquationAvailability:
        """Check the user's `custom` problem, or else the named `equations` (None: all ten)."""
        _require_same_physics(runs)
        for run in runs:
            run.require_fixed_grid()
        first, variables = runs[0], [list_variables(run) for run in runs]
        common = {name: v for name, v in variables[0].items() if all(name in o for o in variables)}
        missing: Mapping[str, Sequence[str]] = {}
        if custom is None:
            axes = AXES[: first.grid.ndim]
            problems, missing = build_two_fluid_problems(equations, axes, common, degree)
        else:
            _require_variables(first, custom, common)
            problems = {str(custom.target): custom}

        # Moments rebuilt from n, v and P are approximate, and a boost would hide their errors.
        exact = {name for name in common if all(other[name].is_dumped for other in variables)}
        mixed = {}
        for name, problem in problems.items() if first.units.system == "plasma" else ():
            terms = find_mixed_factors(problem.factors, first.grid.ndim)
            if terms and all(term.factors[0] in exact for term in terms):
                mixed[name] = terms
        return cls(runs, variables, problems, missing, mixed)

    @property
    def axes(self) -> tuple[str, ...]:
        return AXES[: self.runs[0].grid.ndim]

    def list_factors(self, names: Iterable[str]) -> list[Term]:
        """Return the lab-frame factors of the rows of the problems `names`, in any frame."""
        terms = (self.mixed.get(name, self.problems[name].factors) for name in names)
        return list(dict.fromkeys(chain.from_iterable(terms)))

    def find_bulk_fluxes(self, name: str) -> dict[int, Term]:
        """Map each column d(n <v_j p_k>) of problem `name` that is built from P to d(n v_j u_k)."""
        fluxes = {}
        for column, block in enumerate(self.problems[name].blocks, start=1):
            moment = str(Term(block.powers))
            indices = INDICES[MOMENTS.index(moment)] if moment in MOMENTS else (0,)
            is_flux = block.derivative and len(indices) == 2 and all(indices)
            if is_flux and not any(variables[moment].is_dumped for variables in self.variables):
                j, k = (AXES[index - 1] for index in indices)
                fluxes[column] = Term.of("n", f"v{j}", f"u{k}", derivative=block.derivative)
        return fluxes

    def list_check_factors(self) -> list[Term]:
        """Return the factors of the lab-frame rows of all problems, and their bulk fluxes."""
        terms = ((*p.factors, *self.find_bulk_fluxes(k).values()) for k, p in self.problems.items())
        return list(dict.fromkeys(chain.from_iterable(terms)))

    def find_segments(self) -> list[TimeSegment]:
        """Return the segments of all runs, with the variables of the problems and their boosts."""
        terms = [*self.list_factors(self.problems), *self.list_check_factors()]
        names = [name for term in terms for name in term.factors]
        return [
            segment
            for run, variables in zip(self.runs, self.variables, strict=True)
            for segment in find_segments(run, {name: variables[name] for name in names})
        ]

    def describe_missing(self) -> str:
        """Return a message that names the unavailable equations, their variables and a remedy."""
        absent = dict.fromkeys(chain.from_iterable(self.missing.values()))
        return (
            f"{self.runs[0].source} does not allow {', '.join(self.missing)}, which would need "
            f"{', '.join(absent)}. {self.format_hints()}"
        )

    def format_hints(self) -> str:
        """Return instructions for obtaining the missing variables."""
        absent = chain.from_iterable(self.missing.values())
        required = {name[0] for name in absent if name in FIELD_COMPONENTS}
        for equation in self.missing:
            required.update(_FLUID_QUANTITIES.get(equation.partition("_")[0], ""))
        known = self.runs[0].missing_quantity_hints
        hints = [known[name] for name in sorted(required) if name in known]
        if not hints or any(equation.startswith("energy") for equation in self.missing):
            hints.append(_KINETIC_HINT)
        return " ".join(hints)


def select_best_series(main: Run, custom: RegressionProblem | None = None) -> Run:
    """Return the first series with all kinetic moments on consecutive steps, or else `main`."""
    for run in chain([main], map(main.open_series, main.other_series)):
        has_steps = any(len(window) >= MIN_POINTS for window in run.windows())
        is_kinetic = has_steps and {*MOMENTS} <= {*run.availability}
        if is_kinetic and (custom is None or {*custom.variables} <= {*list_variables(run)}):
            return run
    return main


def _require_same_physics(runs: Sequence[Run]) -> None:
    def get_signature(run: Run) -> tuple:
        species = run.species
        return run.grid.ndim, run.units.system, species and species.charge / species.mass

    for run in runs:
        if get_signature(run) != get_signature(runs[0]):
            raise InputError(
                f"{runs[0].source} and {run.source} differ in dimensions, units or species, so "
                "they obey different equations. Fit them separately."
            )


def _require_variables(run: Run, problem: RegressionProblem, variables: Collection[str]) -> None:
    if absent := [name for name in problem.variables if name not in variables]:
        raise InputError(
            f"{run.source} has no {', '.join(absent)}. Build data.target and data.blocks from: "
            f"{', '.join(variables)}."
        )
    for block in problem.factors:
        if not {*block.derivative} <= {"t", *AXES[: run.grid.ndim]}:
            raise InputError(
                f"{run.source} is {run.grid.ndim}D, so it has no {block}. Remove it from "
                "data.target or data.blocks."
            )
