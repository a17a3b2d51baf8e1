"""Count how often the trust test accepts right and wrong two-fluid equations.

    python benchmarks/two_fluid_trust.py [--experiment two_fluid] [key=value ...]

Each equation is fitted with its whole library, and once without each building block of its true
terms. A fit is right if it has exactly the true terms, each within 20%.
"""

import argparse
from collections import Counter
from dataclasses import replace

from hydra.utils import instantiate
from lightning import Trainer

from closures.data.loaders import shard_batches
from closures.discovery.two_fluid.dataset import VolumeDataset
from closures.discovery.two_fluid.module import FitResult
from closures.discovery.two_fluid.problems import format_block
from closures.discovery.two_fluid.scoring import build_true_equations
from closures.physics.reference_equations.two_fluid import build_true_equation
from closures.sparse.equation import Score


def remove_blocks(availability):
    """Add a copy of each problem without each block that its true equation needs."""
    problems, mixed = dict(availability.problems), dict(availability.mixed)
    for name, problem in availability.problems.items():
        true_terms = build_true_equation(name, availability.axes, 1.0)
        for removed in dict.fromkeys(block for term in true_terms for block in term):
            blocks = tuple(block for block in problem.blocks if format_block(block) != removed)
            problems[f"{name} without {removed}"] = replace(problem, blocks=blocks)
            if name in mixed:
                mixed[f"{name} without {removed}"] = mixed[name]
    return replace(availability, problems=problems, mixed=mixed)


def judge_equations(module, data):
    """Yield the label of each fit, its equation, and whether that is right."""
    availability = remove_blocks(data.dataset.availability)
    dataset = VolumeDataset(availability, data.fits, data.window, data.percentile, data.seed)
    Trainer(accelerator="cpu", devices=1, barebones=True).fit(module, shard_batches(dataset))
    complete = {name: x for name, x in module.equations.items() if " " not in name}
    true = build_true_equations(FitResult({}, complete, {}), data.runs[0])
    for label, equation in module.equations.items():
        score = Score.from_terms(equation.terms, true[label.split()[0]])
        yield label, equation, score.exact and score.max_error < 0.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiment", default="two_fluid")
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    config = compose_config([f"experiment={arguments.experiment}", *arguments.overrides])
    source = config.data.path or instantiate(config.problem, _convert_="all")
    data = instantiate(config.data, _convert_="all", _partial_=True)(path=source)
    totals, trusted = Counter(), Counter()
    for label, equation, is_right in judge_equations(instantiate(config.model), data):
        kind = "right" if is_right else "wrong"
        totals[kind] += 1
        trusted[kind] += equation.trusted
        if equation.trusted != is_right:
            print(f"{kind}: {label}. {equation.verdict.reason or 'Trusted.'}")
    for kind, total in totals.items():
        print(f"{kind} equations trusted: {trusted[kind]} of {total}")


if __name__ == "__main__":
    main()
