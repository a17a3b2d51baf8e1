"""The rows of a library in any frame, from the lab-frame means of products of factors."""

import numpy as np
from jaxtyping import Float
from numba import njit

from closures.discovery.two_fluid.frames import FrameMatrices, get_variable_index
from closures.discovery.two_fluid.problems import RegressionProblem
from closures.discovery.two_fluid.product_means import ProductMeans
from closures.physics.lorentz import VARIABLES
from closures.physics.moments import SPACETIME_AXES
from closures.sparse.terms import Term


def compute_lab_rows(
    problem: RegressionProblem, means: ProductMeans
) -> Float[np.ndarray, "volumes columns+1"]:
    """Return the library's columns and then the target, for each volume in `means`."""
    indices = [means.factors.index(b) for b in (Term(), *problem.factors)]
    first, second = np.array(indices)[problem.pairs.T]
    return means.scaled[:, first, second] * (means.units[first] * means.units[second])


def compute_boosted_rows(
    problem: RegressionProblem, means: ProductMeans, frames: FrameMatrices
) -> Float[np.ndarray, "rows columns+1"]:
    """Return the library's columns and then the target, in each of `frames`."""
    # The last column is for the variables themselves, whose axis is -1.
    slots = np.full((len(VARIABLES), len(SPACETIME_AXES) + 1), -1)
    for slot, factor in enumerate(means.factors):
        if str(Term(factor.powers)) in VARIABLES:
            slots[get_variable_index(factor)] = slot
    blocks = np.array([get_variable_index(block) for block in problem.factors])
    rows = np.empty((len(frames.volume_index), len(problem.pairs)))
    _fill_boosted_rows(means.scaled, means.units, *frames, blocks, slots, problem.pairs, rows)
    return rows


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_boosted_rows(
    means: np.ndarray,
    units: np.ndarray,
    volume_index: np.ndarray,
    variables: np.ndarray,
    derivatives: np.ndarray,
    blocks: np.ndarray,
    slots: np.ndarray,
    pairs: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each boosted block is a short sum of factors, and each column a double sum of means."""
    ends = np.ones(len(blocks) + 2, np.uint64)
    sources = np.zeros(len(blocks) * slots.size + 1, np.uint64)
    weights = np.ones(len(sources))
    ends[0] = 0
    for row in range(len(volume_index)):
        count = 1
        for block in range(len(blocks)):
            variable, axis = blocks[block, 0], blocks[block, 1]
            for source in range(len(slots)):
                entry = variables[row, variable, source]
                if entry == 0:
                    continue
                for source_axis in range(-1, 0) if axis < 0 else range(4):
                    weight = entry if axis < 0 else entry * derivatives[row, axis, source_axis]
                    if weight != 0:
                        slot = slots[source, source_axis]
                        sources[count], weights[count] = slot, weight * units[slot]
                        count += 1
            ends[block + 2] = count
        mean = means[volume_index[row]]
        for column in range(len(pairs)):
            first, second, total = pairs[column, 0], pairs[column, 1], 0.0
            for i in range(ends[first], ends[first + 1]):
                for j in range(ends[second], ends[second + 1]):
                    total += weights[i] * weights[j] * mean[sources[i], sources[j]]
            out[row, column] = total
