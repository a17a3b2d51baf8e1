"""Figures and a table of the cosine similarity between library terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from closures.report.content import Cell, Table


def plot_gram_matrices(matrices: Mapping[str, np.ndarray]) -> Figure:
    """|G'G| of each library, whose terms run from the simplest product to the highest."""
    figure = Figure((3.1 * len(matrices) + 0.8, 3.3))
    panels = figure.subplots(1, len(matrices), squeeze=False)[0]
    width = figure.get_figwidth()
    figure.subplots_adjust(left=0.45 / width, right=1 - 0.9 / width, bottom=0.14, top=0.9)
    for axes, (title, matrix) in zip(panels, matrices.items(), strict=True):
        image = axes.imshow(matrix, vmin=0, vmax=1, cmap="Blues", interpolation="nearest")
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set_xlabel("term")
    figure.colorbar(
        image,
        figure.add_axes((1 - 0.75 / width, 0.14, 0.12 / width, 0.76)),
        label="cosine similarity",
    )
    return figure


def plot_similarity(similarity: Mapping[str, Any], title: str) -> Figure:
    """Figures 11 and 15 of arXiv:2312.05339, from `RecoveryCounts.compute_similarity`."""
    matrix = np.array(similarity["matrix"])
    figure = Figure((10, 2.6 + 0.25 * max(len(matrix), 4)), layout="constrained")
    table, histogram = figure.subplots(1, 2, width_ratios=[3, 2])
    figure.suptitle(title, fontsize=11)

    table.imshow(matrix, vmin=0, vmax=1, cmap="Blues", aspect="auto")
    labels = [f"{term} ({count})" for term, count in similarity["wrong"].items()]
    table.set_xticks(range(len(labels)), labels, rotation=25, ha="right")
    table.set_yticks(range(len(matrix)), similarity["true"])
    table.set(xlabel="wrong term (draws that chose it)", ylabel="true term")
    for (row, column), value in np.ndenumerate(matrix):
        colour = "white" if value > 0.6 else "black"
        table.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    for column, row in enumerate(matrix.argmax(axis=0)):
        table.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, ec="C3", lw=2))

    counts = similarity["histogram"]
    histogram.stairs(counts, np.linspace(0, 1, len(counts) + 1), fill=True, color="C0")
    for value in matrix.max(axis=0):
        histogram.axvline(value, color="C3", linestyle="--", linewidth=1)
    histogram.set(xlabel="cosine similarity to a true term", ylabel="pairs")
    return figure


def build_wrong_terms_table(by_label: Mapping[str, Mapping[str, Any]]) -> Table:
    rows: list[list[Cell]] = []
    for label, similarity in by_label.items():
        columns = np.transpose(similarity["matrix"])
        for (term, count), column in zip(similarity["wrong"].items(), columns, strict=True):
            rows.append(
                [label, term, count, similarity["true"][column.argmax()], float(column.max())]
            )
    header = ["equation", "term", "draws", "most similar to", "similarity"]
    return Table("Most frequent wrong terms", header, rows)
