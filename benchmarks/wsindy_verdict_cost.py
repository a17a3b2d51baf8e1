"""The CPU time that the verdict adds to a fit, with the noise estimate that it needs.

OMP_NUM_THREADS=1 python benchmarks/wsindy_verdict_cost.py RUN:NOISE ... [--draws 10]
"""

import argparse
from collections.abc import Callable
from time import process_time

from wsindy_peers import load_method

from closures import open_run
from closures.discovery.weak_form.fields import FieldSet
from closures.sparse import discovery
from closures.sparse.noise import NoiseEstimator


def record_durations(function: Callable, durations: list[float]) -> Callable:
    def call(*args, **kwargs):
        start = process_time()
        result = function(*args, **kwargs)
        durations.append(process_time() - start)
        return result

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN:NOISE")
    parser.add_argument("--draws", type=int, default=10)
    arguments, durations = parser.parse_args(), []
    for owner, names in (
        (discovery, ("assess_smooth_model", "assess_dissipative_model")),
        (NoiseEstimator, ("__init__", "add", "estimate")),
    ):
        for name in names:
            setattr(owner, name, record_durations(getattr(owner, name), durations))
    for path, _, noise in (entry.rpartition(":") for entry in arguments.runs):
        fields = FieldSet.from_runs([open_run(path)])
        for name in ("wsindy", "wsindy_plain"):
            method = load_method(name).build_discovery(fields.variables)
            # The first draw loads the compiled loops, and is not counted.
            for draw in range(-1, arguments.draws):
                if draw == 0:
                    durations.clear()
                    start = process_time()
                samples = fields.with_noise(float(noise), [draw + 1]).samples[0]
                method.find_equations(method.compute_weak_form(samples))
            verdict = sum(durations) / arguments.draws
            fit = (process_time() - start) / arguments.draws - verdict
            print(f"{path} {name}: fit {fit:.3f} s, verdict {verdict:.4f} s, {verdict / fit:.0%}")


if __name__ == "__main__":
    main()
