"""How often the trust test accepts wrong equations and right ones, on generated PDEs.

    python benchmarks/wsindy_trust.py [--set development] [--model wsindy_plain] [--seeds 4]
                                      [--noise correlated] [--list]

An equation is right if it has exactly the true terms, each within 20%. Each seed gives every PDE
another initial condition, which is fitted at 0, 1, 5 and 20% noise. Correlated noise is white
noise under a Gaussian filter of one cell and one snapshot. --list prints the wrong verdicts.
"""

import argparse
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter
from wsindy_pdes import DEVELOPMENT, PDE, REPORTING, solve_pde
from wsindy_peers import load_method

from closures import wsindy
from closures.errors import RegressionError
from closures.sparse.equation import Equation, Score

NOISE_RATIOS = (0, 0.01, 0.05, 0.2)


def add_noise(values: np.ndarray, ratio: float, kind: str, rng: np.random.Generator) -> np.ndarray:
    noise = rng.normal(size=values.shape)
    if kind == "correlated":
        noise = gaussian_filter(noise, 1.0, mode="wrap")
    scale = values if kind == "multiplicative" else np.sqrt(np.mean(values**2))
    return (values + ratio * scale * noise / noise.std()).astype(np.float32)


def iter_fits(pde: PDE, arguments: argparse.Namespace) -> Iterator[tuple[float, str, Equation]]:
    """Yield (noise ratio, field, equation). Fits that are refused for too few rows are omitted."""
    method = load_method(arguments.model)
    for seed in range(arguments.seeds):
        solution = solve_pde(pde, seed)
        for ratio in NOISE_RATIOS:
            rng = np.random.default_rng([seed, round(100 * ratio)])
            fields = {
                name: add_noise(values, ratio, arguments.noise, rng)
                for name, values in solution["fields"].items()
            }
            try:
                equations = wsindy(
                    **solution | {"fields": fields}, windowing=method.windowing, rule=method.rule
                )
            except RegressionError as error:
                print(f"{pde.name} at {ratio:.0%}: {error}")
            else:
                yield from ((ratio, *item) for item in equations.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=["development", "reporting"], default="reporting")
    parser.add_argument("--model", choices=["wsindy", "wsindy_plain"], default="wsindy")
    parser.add_argument(
        "--noise", choices=["white", "correlated", "multiplicative"], default="white"
    )
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--list", action="store_true")
    arguments = parser.parse_args()
    counts = {label: Counter() for label in (*(f"{x:.0%}" for x in NOISE_RATIOS), "all")}
    covered = []
    for pde in REPORTING if arguments.set == "reporting" else DEVELOPMENT:
        for ratio, name, equation in iter_fits(pde, arguments):
            true_terms = pde.get_true_terms(name)
            score = true_terms and Score.from_terms(equation.terms, true_terms)
            is_right = bool(score and score.exact and score.max_error <= 0.2)
            for label in (f"{ratio:.0%}", "all"):
                counts[label][is_right, equation.trusted] += 1
            if is_right and ratio and not pde.second_order:
                intervals = (equation.verdict.intervals[str(term)] for term in equation.terms)
                true_values = map(true_terms.get, equation.terms)
                covered += [a <= x <= b for (a, b), x in zip(intervals, true_values, strict=True)]
            if arguments.list and is_right != equation.trusted:
                verdict = equation.verdict.reason or "Trusted."
                print(f"{pde.name} at {ratio:.0%}: {equation}. {verdict}")
    print(f"{'noise':>6}{'wrong but trusted':>24}{'right and trusted':>24}")
    for label, count in counts.items():
        totals = [(count[key, True], count[key, True] + count[key, False]) for key in (False, True)]
        print(f"{label:>6}", *(f"{f'{k} of {n} ({k / max(n, 1):.1%})':>23}" for k, n in totals))
    print(f"{np.mean(covered):.1%} of {len(covered)} intervals hold the true coefficient.")


if __name__ == "__main__":
    main()
