"""Time the neural fits against plain PyTorch loops on the same rows, on one thread.

python benchmarks/closure_fits.py RUN
"""

import sys
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import closures
from closures.models.mlp import MLP

PAPER_EPOCHS = 2000


def time_fit(path: str, *overrides: str) -> float:
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(StringIO()):
        keys = f"data.path={path}", f"hydra.run.dir={directory}"
        return closures.command("train", *keys, *overrides).metrics["fit_seconds"]


def time_plain_loop(batches) -> float:
    """Seconds for the paper's network and optimiser to pass over the batches."""
    hidden = [layer for width in (10, 25, 25) for layer in (nn.Linear(width, 25), nn.ReLU())]
    network = nn.Sequential(*hidden, nn.Linear(25, 1))
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3)
    start = time.perf_counter()
    for inputs, target in batches:
        optimizer.zero_grad()
        nn.functional.mse_loss(network(inputs), target).backward()
        optimizer.step()
    return time.perf_counter() - start


def sample_training_rows(path: str, copies: int) -> tuple[torch.Tensor, torch.Tensor]:
    paper = {"sampling": "top", "points": 1000, "recency": 0, "validation_fraction": 0}
    datamodule = closures.ClosureDataModule(path, target="p_par", boost={"copies": copies}, **paper)
    rows = datamodule.train_dataset.gather_rows(torch.arange(datamodule.train_dataset.row_count))
    return MLP().encode(rows["inputs"])[: MLP.scalars].T.contiguous(), rows[
        "targets"
    ].T.contiguous()


def time_paper_recipe(inputs: torch.Tensor, target: torch.Tensor) -> float:
    """Seconds for all epochs, scaled up from one."""
    loader = DataLoader(TensorDataset(inputs, target), batch_size=10, shuffle=True)
    return time_plain_loop(loader) * PAPER_EPOCHS


def main(path: str) -> None:
    torch.set_num_threads(1)
    inputs, target = sample_training_rows(path, copies=1)
    time_fit(path, "trainer.max_epochs=1")

    literal = min(time_paper_recipe(inputs, target) for _ in range(2))
    epochs = [time_fit(path, "recipe=paper", f"trainer.max_epochs={n}") for n in (1, 3)]
    draws = torch.randint(len(inputs), (1000, 1024))
    five = sum(time_plain_loop((inputs[i], target[i]) for i in draws) for _ in range(5))
    for name, ours, peer in (
        ("nn_boost, against the paper's recipe", time_fit(path), literal),
        (
            "recipe=paper, scaled to 2,000 epochs",
            (epochs[1] - epochs[0]) / 2 * PAPER_EPOCHS,
            literal,
        ),
        ("five members, against five loops", time_fit(path, "model.closure.members=5"), five),
    ):
        print(f"{name:40} {ours:8.1f} s  plain PyTorch {peer:8.1f} s  ratio {peer / ours:.1f}")


if __name__ == "__main__":
    main(sys.argv[1])
