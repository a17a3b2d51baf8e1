"""Athena++'s text tables: a title, the column names, then one row per cell."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from closures.errors import InputError
from closures.io.readers.athena.block_files import TITLE, Block, Title, parse_title
from closures.io.readers.athena.mesh import SLICED

INDICES = ("i", "j", "k")
CENTRES = ("x1v", "x2v", "x3v")


def read_title(path: Path) -> tuple[Title, float]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = filter(str.strip, file)
        title, names = _read_head(path, lines)
        first, second = _read_columns(names, list(islice(lines, 2)))["x1v"]
    if not second > first:
        raise ValueError("x1v does not rise from the first row to the second")
    return title, second - first


def read_block(path: Path) -> Block:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = filter(str.strip, file)
        title, names = _read_head(path, lines)
        rows = list(lines)
    columns = _read_columns(names, rows)
    # A file cut inside its last number still parses, as a wrong value.
    if not rows[-1].endswith("\n") and _count_digits(rows[-1]) < _count_digits(rows[-2]):
        raise ValueError("its last number is truncated")
    indices = [columns.pop(name, np.zeros(len(rows))).astype(int) for name in INDICES]
    offsets = [index - index[0] for index in reversed(indices)]
    shape = [int(offset[-1]) + 1 for offset in offsets]
    if np.prod(shape) != len(rows) or (np.indices(shape).reshape(3, -1) != offsets).any():
        raise ValueError("rows are missing, repeated or out of order")
    x, y, z = (columns.pop(name, np.zeros(len(rows))).reshape(shape) for name in CENTRES)
    variables = {name: column.reshape(shape) for name, column in columns.items()}
    # Athena++ numbers the cells from the first ghost cell.
    return Block(title, [x[0, 0], y[0, :, 0], z[:, 0, 0]], variables, bool(indices[0][0] == 0))


def _read_head(path: Path, lines: Iterator[str]) -> tuple[Title, list[str]]:
    title = parse_title(next(filter(TITLE.search, lines), ""))
    names = next(lines, "").strip().removeprefix("#").split()
    if names[:2] in (["j", "x2v"], ["k", "x3v"]):
        raise InputError(f"{path} {SLICED}")
    if names[:2] != ["i", "x1v"] or len(set(names)) < len(names):
        raise ValueError("the line after the title is not '# i x1v' and distinct column names")
    return title, names


def _read_columns(names: list[str], rows: list[str]) -> dict[str, np.ndarray]:
    if len(rows) < 2:
        raise ValueError("it has fewer than two rows")
    table = np.loadtxt(rows, ndmin=2)
    if table.shape[1] != len(names):
        raise ValueError(f"it names {len(names)} columns and has {table.shape[1]}")
    return dict(zip(names, table.T, strict=True))


def _count_digits(row: str) -> int:
    return len(row.split()[-1].lstrip("+-"))
