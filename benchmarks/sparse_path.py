"""Time a ten-fold path of sparse models against pysindy.

OMP_NUM_THREADS=1 python benchmarks/sparse_path.py [ROWS COLUMNS]
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pysindy

from closures.sparse.factor import Folds
from closures.sparse.paths import Elimination, Thresholding
from closures.sparse.selection import CrossValidation

THRESHOLDS = np.geomspace(1e-4, 1, 50).tolist()


def measure_seconds(work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main(rows: int = 3375, columns: int = 253) -> None:
    random = np.random.default_rng(0)
    library = random.normal(size=(rows, columns))
    target = library[:, :8] @ random.uniform(0.5, 2, 8) + 0.1 * random.normal(size=rows)
    sample = np.arange(rows)

    def fit_ours(path) -> None:
        folds = Folds(columns)
        folds.add(library, target, sample)
        CrossValidation(path)(folds)

    def fit_peer(optimizers) -> None:
        for fold in range(10):
            training = sample % 10 != fold
            for optimizer in optimizers:
                optimizer.fit(library[training], target[training, None])

    warnings.simplefilter("ignore")
    for name, path, optimizers in (
        (
            "STLSQ, 50 thresholds",
            Thresholding(THRESHOLDS, 0.05, scaling="none"),
            [*map(pysindy.STLSQ, THRESHOLDS)],
        ),
        ("SSR, every size", Elimination(), [pysindy.SSR(max_iter=columns)]),
    ):
        fit_ours(path)
        own, peer = (
            measure_seconds(partial(fit_ours, path)),
            measure_seconds(partial(fit_peer, optimizers)),
        )
        print(f"{name:22} {own:6.3f} s  pysindy {peer:7.2f} s  ratio {peer / own:.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
