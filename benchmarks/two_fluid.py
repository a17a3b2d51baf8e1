"""Time the discovery of the ten two-fluid equations, beside pysindy's optimizers.

    python benchmarks/two_fluid.py [--experiment two_fluid_boost] [--folds 1] [key=value ...]

Our time runs from the files to the checked equations. pysindy has no boosts or volumes, so it
is handed our finished rows and timed on selection alone: SSR's elimination path, and STLSQ at
ten thresholds. It fits `--folds` of the ten training sets, and its time is scaled up to ten.
"""

import argparse
import logging
import warnings
from collections import defaultdict
from time import perf_counter, process_time

import numpy as np
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from lightning import Trainer
from pysindy import SSR, STLSQ

from closures.cli.hydra_app import CONF

PEERS = {
    "SSR": lambda columns: [SSR(alpha=1e-9, max_iter=columns, normalize_columns=True)],
    "STLSQ": lambda columns: [STLSQ(t, alpha=1e-9) for t in np.geomspace(1e-3, 0.3, 10)],
}


def measure_times(work) -> np.ndarray:
    start = np.array([perf_counter(), process_time()])
    work()
    return np.array([perf_counter(), process_time()]) - start


def discover(config):
    source = config.data.path or instantiate(config.problem, _convert_="all")
    data = instantiate(config.data, _convert_="all", _partial_=True)(path=source)
    quiet = {f"enable_{x}": False for x in ("checkpointing", "progress_bar", "model_summary")}
    trainer = Trainer(accelerator="cpu", devices=1, max_epochs=1, logger=False, **quiet)
    trainer.fit(instantiate(config.model, _convert_="all"), datamodule=data)
    return data


def compose_config(overrides):
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("train", list(overrides))


def collect_rows(config) -> dict[str, list]:
    rows = defaultdict(list)
    for part in discover(config).dataset.iterate_rows(config.seed):
        rows[part.equation].append(part)
    return rows


def select_terms(peer: str, rows: dict[str, list], folds: int) -> None:
    for parts in rows.values():
        values = np.concatenate([part.values for part in parts])
        values /= np.linalg.norm(values, axis=0).clip(min=1e-300)
        sample = np.concatenate([part.sample for part in parts])
        for fold in range(folds):
            training = values[sample % 10 != fold]
            for optimizer in PEERS[peer](values.shape[1] - 1):
                optimizer.fit(training[:, :-1], training[:, -1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiment", default="two_fluid_boost")
    parser.add_argument("--folds", type=int, default=1)
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    config = compose_config([f"experiment={arguments.experiment}", *arguments.overrides])

    # The first fit also simulates the data and compiles the kernels, if need be.
    rows = collect_rows(config)
    ours = measure_times(lambda: discover(config))
    print(f"{'':16}{'wall (s)':>10}{'CPU (s)':>10}{'CPU ratio':>11}")
    print(f"{'closures':16}{ours[0]:10.1f}{ours[1]:10.1f}{1:11.1f}", flush=True)
    for peer in PEERS:
        wall, cpu = (
            measure_times(lambda p=peer: select_terms(p, rows, arguments.folds))
            * 10
            / arguments.folds
        )
        print(f"{'pysindy ' + peer:16}{wall:10.1f}{cpu:10.1f}{cpu / ours[1]:11.1f}", flush=True)


if __name__ == "__main__":
    main()
