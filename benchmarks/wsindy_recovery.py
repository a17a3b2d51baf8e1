"""How often wsindy and wsindy_plain find exactly the terms of ideal MHD.

    python benchmarks/wsindy_recovery.py [RUN:NOISE ...] [--built-in] [--draws 10]

The built-in runs are none of those on which the defaults were chosen, apart from the blast.
Each run is also fitted once with its frames shuffled, where nothing should be trusted.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
from wsindy_peers import load_method

from closures import open_run
from closures.discovery.weak_form.fields import FieldSet
from closures.discovery.weak_form.scoring import RecoveryCounts
from closures.io.run import Run
from closures.simulate.mhd import Blast, BrioWu, OrszagTang, ShockCloud
from closures.sparse.equation import Score

BUILT_IN = [
    (Blast, {}, 0.05),
    (Blast, {"nx": 72, "dumps": 71, "p_ratio": 50, "b0": 1.4, "angle": 60}, 0.05),
    (Blast, {"nx": 90, "dumps": 51, "p_ratio": 15, "b0": 0.4, "gamma": 1.4}, 0.02),
    (BrioWu, {"nx": 320, "dumps": 151, "p_left": 0.55, "b0": 0.75}, 0.01),
    (BrioWu, {"nx": 200, "dumps": 121, "p_left": 0.9, "b0": 0.45, "gamma": 5 / 3}, 0.02),
    (BrioWu, {"nx": 512, "p_left": 0.2, "b0": 1.2, "rho_right": 0.3}, 0.01),
    (OrszagTang, {"nx": 56, "dumps": 81, "v0": 0.8, "b0": 0.35, "t_end": 1.5}, 0.2),
    (OrszagTang, {"nx": 80, "dumps": 51, "v0": 1.3, "b0": 0.2, "gamma": 1.4}, 0.05),
    (OrszagTang, {"nx": 60, "dumps": 71, "v0": 0.45, "b0": 0.7}, 0.3),
    (ShockCloud, {"nx": 110, "dumps": 71, "v0": 7, "b0": 3}, 0.01),
    (ShockCloud, {"nx": 90, "dumps": 91, "v0": 3, "b0": 1, "rho_cloud": 8}, 0.05),
]


def report_recovery(label: str, run: Run, noise: float, draws: int) -> None:
    print(f"{label}, noise {noise:g}")
    clean = FieldSet.from_runs([run])
    order = np.random.default_rng(0).permutation(len(run))
    shuffled = FieldSet.from_runs([replace(run.select(order), times=run.times)]).with_noise(
        noise, [0]
    )
    for name in ("wsindy", "wsindy_plain"):
        discovery = load_method(name).build_discovery(clean.variables)
        recovery = RecoveryCounts(discovery, clean.variables)
        *fits, control = (
            discovery.find_equations(discovery.compute_weak_form(fields.samples[0]))
            for fields in _iter_noisy_fields(clean, noise, draws if noise else 1, shuffled)
        )
        for fit in fits:
            recovery.add(fit)
        scores = [
            Score.from_terms(e.terms, recovery.known[n]) for fit in fits for n, e in fit.items()
        ]
        equations = [equation for fit in fits for equation in fit.values()]
        trusted = Counter(s.exact for s, e in zip(scores, equations, strict=True) if e.trusted)
        error = np.mean([score.mean_error for score in scores if score.exact] or [np.nan])
        print(
            f"  {name:13} exact {[counts['exact'] for counts in recovery.counts.values()]},",
            f"of which trusted {trusted[True]}; wrong and trusted {trusted[False]};",
            f"all in {recovery.all_exact} of {len(fits)}; coefficient error {error:.2%};",
            f"worst residual {max(e.lab_residual for e in equations):.2f},",
            f"best shuffled {min(e.lab_residual for e in control.values()):.2f},",
            f"trusted shuffled {sum(e.trusted for e in control.values())}",
            flush=True,
        )


def _iter_noisy_fields(clean: FieldSet, noise: float, draws: int, last: FieldSet):
    yield from (clean.with_noise(noise, [0, draw]) for draw in range(draws))
    yield last


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN:NOISE")
    parser.add_argument("--built-in", action="store_true")
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    for path, _, noise in (entry.rpartition(":") for entry in arguments.runs):
        report_recovery(path, open_run(path), float(noise), arguments.draws)
    for problem, settings, noise in BUILT_IN if arguments.built_in else ():
        report_recovery(
            f"{problem.name} {settings}", problem(**settings).run(), noise, arguments.draws
        )


if __name__ == "__main__":
    main()
