"""Time every verb and experiment from the shell and from Python, on a small and a large input.

    python benchmarks/commands.py PIC_RUN [--only NAME ...] [--athena BINARY] [--osiris BINARY]

PIC_RUN is a reconnection run to t = 1000. It is the small input of the closures, and enlarged to
the paper's 480 x 640 cells the large one. Prints the table of docs/performance.md.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import peers
import pic
from scale import measure_command, write_large_store

import closures
from closures.cli.commands.support import list_experiments
from closures.discovery.two_fluid.support import STUDY_EQUATIONS

FEATURES = {name: module.__name__ for name, module in list_experiments().items()}
CLOSURES, TWO_FLUID, WEAK_FORM = (
    [name for name, module in FEATURES.items() if feature in module]
    for feature in ("training", "two_fluid", "weak_form")
)
OUTPUT = "hydra.run.dir=@"


class Case(NamedTuple):
    """In `line`, @ stands for a new path."""

    name: str
    line: str
    peer: Callable[[], float] | None = None


def list_experiment_cases(run: str, large: bool) -> Iterator[Case]:
    fitters = {"sr": peers.time_sparse_closure, "nn": peers.time_neural_closure}
    for name in CLOSURES:
        kind, _, frame = name.partition("_")
        peer = None
        if frame in ("lab", "boost"):
            peer = partial(fitters[kind], run, int(frame == "boost"))
        yield Case(name, f"train experiment={name} data.path={run} {OUTPUT}", peer)
    for name in TWO_FLUID:
        keys = [f"experiment={name}", *["problem=reconnection"] * large]
        peer = None if name in STUDY_EQUATIONS else partial(peers.time_moment_equations, *keys)
        yield Case(name, f"train {' '.join(keys)} {OUTPUT}", peer)
    for name in WEAK_FORM:
        # On the large vortex pysindy's weak library would take 20 GB.
        peer = None if large else partial(peers.time_weak_form, 72)
        yield Case(
            name, f"train experiment={name} problem.nx={256 if large else 72} {OUTPUT}", peer
        )


def list_verb_cases(
    run: str, large: bool, root: str, options: argparse.Namespace
) -> Iterator[Case]:
    data, local = f"data.path={run}", f"ckpt={root}/fits/invariant"
    yield Case("sweep", f"train -m experiment=nn_lab,nn_boost seed=0,1 {data} hydra.sweep.dir=@")
    yield Case("evaluate", f"evaluate {local} {data} {OUTPUT}")
    yield Case("rollout", f"rollout {local} {data} t_end=350 baselines=false {OUTPUT}")
    graph = f"ckpt={root}/fits/nonlocal grid.shape=[480,640] grid.spacing=[0.1,0.1] out=@.pt2"
    yield Case("export", f"export {graph if large else f'{local} out=@.c'}")
    yield Case("compare", f"compare {root}/{'many' if large else 'fits'} overwrite=true")
    yield Case("inspect", f"inspect {run}")
    yield Case("convert", f"convert {run} out=@", partial(peers.time_copy, run))
    yield Case("map", f"map x.count=2 y.count=2 draws={200 if large else 10} out=@")

    cells = 256 if large else 72
    peer = options.athena and partial(peers.time_vortex, options.athena, cells)
    yield Case("simulate-mhd", f"simulate problem=orszag_tang problem.nx={cells} out=@", peer)
    cells, steps = (192, 750) if large else (64, 300)
    keys = {"nx": cells, "ny": cells, "lx": cells * pic.DX, "ly": cells * pic.DX, "block": 4}
    keys |= {"dt": pic.DT, "t_end": steps * pic.DT, "particles_per_cell": 36}
    line = " ".join(f"problem.{key}={value}" for key, value in keys.items())
    peer = options.osiris and partial(peers.time_osiris, options.osiris, cells, steps)
    yield Case("simulate-pic", f"simulate {line} out=@", peer)


def time_in_process(*arguments: str) -> float:
    start = time.perf_counter()
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        closures.command(*arguments)
    return time.perf_counter() - start


def train_checkpoints(source: str, root: str) -> None:
    """Checkpoints to work on, and thirty runs to compare."""
    data = f"data.path={source}"
    for name in ("invariant", "nonlocal"):
        time_in_process("train", f"experiment={name}", data, f"hydra.run.dir={root}/fits/{name}")
    seeds = ",".join(map(str, range(15)))
    time_in_process(
        "train", "-m", "experiment=cgl,le", f"seed={seeds}", data, f"hydra.sweep.dir={root}/many"
    )


@contextmanager
def prepare_arguments(case: Case) -> Iterator[list[str]]:
    """Each call's output is deleted after it, so that none weighs on the next."""
    with tempfile.TemporaryDirectory() as directory:
        yield case.line.replace("@", f"{directory}/out").split()


def time_case(case: Case, warm_up: bool) -> list[str]:
    """Shell, Python, the peer, and the peer over the shell."""
    for _ in range(1 + warm_up):
        with prepare_arguments(case) as arguments:
            python = time_in_process(*arguments)
    # The simulators' peers have one core, so from the shell ours get one too.
    one_core = {"NUMBA_NUM_THREADS": "1"} if case.line.startswith("simulate") else {}
    with prepare_arguments(case) as arguments:
        shell, _ = measure_command(*arguments, environment=os.environ | one_core)
    peer = case.peer and case.peer()
    compared = [f"{peer:,.1f}", f"{peer / shell:,.1f}"] if peer else ["", ""]
    return [f"{shell:.1f}", f"{python:.1f}", *compared]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--athena", type=Path)
    parser.add_argument("--osiris", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        train_checkpoints(options.run, root)
        runs = {False: options.run, True: str(write_large_store(options.run, Path(root), 101))}
        sizes = [
            [*list_experiment_cases(x, k), *list_verb_cases(x, k, root, options)]
            for k, x in runs.items()
        ]
        print("| | small: shell | Python | peer | ratio | large: shell | Python | peer | ratio |")
        print("|---" * 9 + "|")
        for small, large in zip(*sizes, strict=True):
            if not options.only or small.name in options.only:
                # A first call loads the libraries and kernels, and simulates any built-in run.
                simulates = large.name in ("two_fluid", "wsindy") or bool(options.only)
                cells = [*time_case(small, warm_up=True), *time_case(large, warm_up=simulates)]
                print(f"| `{small.name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
