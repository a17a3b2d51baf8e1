"""Score tests for what a model omits, which see far weaker errors than its total residual does.

Each probe is one further column: a library term, a selected term whose coefficient varies with
position or wavenumber, or a source in a single mode.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import ndtri

from closures.sparse.lattice import LatticeAxis
from closures.sparse.modes import MAX_REDUCED_CHI_SQUARED, ModalRegression
from closures.sparse.terms import Term

# The probability that noise makes a probe significant, in each of the three families.
_FALSE_ALARM_RATE = 0.01


class ProbeResult(NamedTuple):
    """Sizes are relative to the target.

    Attributes:
        size: Of the largest omission that is significant, or 0.
        description: What that omission is.
        upper_bound: The largest size of an omitted term that the data allow, at 2 sigma.
    """

    size: float
    description: str
    upper_bound: float


def probe_model(
    modal: ModalRegression,
    library: Sequence[Term],
    model: Float[np.ndarray, " columns"],
    support: Bool[np.ndarray, " columns"],
) -> ProbeResult:
    """Test `model`, whose columns outside `support` are nuisance terms."""
    columns, is_fitted, squared_weights = modal.columns, model != 0, modal.weights**2
    covariances = modal.compute_covariances(model) * squared_weights
    q, r = np.linalg.qr(columns[:-1][is_fitted].T)
    residual, target_norm = q @ (q.T @ columns[-1]) - columns[-1], np.linalg.norm(columns[-1])
    noise = (np.append(model, -1.0) @ covariances).clip(min=0)
    calibration = np.clip(residual @ residual / (noise.sum() or 1.0), 1, MAX_REDUCED_CHI_SQUARED)
    variances = calibration * noise + modal.floor * squared_weights
    # Noise in the fitted columns attenuates the fit, which leaves some of them in the residual.
    residual += q @ np.linalg.lstsq(r.T, covariances[:-1][is_fitted].sum(axis=1))[0]

    def score_probes(probes: np.ndarray, biases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the size of each probe's best fit to the residual, and its standard error."""
        squares = np.square(probes - probes @ q @ q.T)
        lengths = np.sqrt(squares.sum(axis=1))
        lengths[lengths <= 1e-6 * np.linalg.norm(probes, axis=1)] = np.inf
        # The noise of a probe is correlated with that of the residual, by an uncertain amount.
        scores = np.abs(probes @ residual - biases) - (MAX_REDUCED_CHI_SQUARED - 1) * np.abs(biases)
        return scores.clip(min=0) / lengths, np.sqrt(squares @ variances) / lengths

    omitted = np.flatnonzero(~is_fitted)
    terms = list(compress(library, support))
    own, own_covariances = columns[:-1][support], covariances[:-1][support]
    probes, biases, labels = [], [], []
    for axis, name in enumerate(modal.axis_names):
        probes.append(modal.modulate(support, axis, _list_harmonics))
        biases.append(np.zeros(len(probes[-1])))
        labels += [f"the coefficient of {term} varies with {name}" for term in terms] * 4
        for powers in modal.squared_wavenumbers[axis] ** [[0.5], [1]]:
            probes.append(own * powers)
            biases.append(own_covariances @ powers)
            labels += [
                f"the coefficient of {t} varies with the wavelength in {name}" for t in terms
            ]
    leverage_complements = np.sqrt((1 - np.square(q).sum(axis=1)).clip(min=1e-6))
    families = [
        (
            *score_probes(columns[omitted], covariances[omitted].sum(axis=1)),
            [f"it resembles {term}" for term in compress(library, ~is_fitted)],
        ),
        (*score_probes(np.vstack(probes), np.hstack(biases)), labels),
        (
            np.abs(residual),
            np.sqrt(variances) * leverage_complements,
            ["it resembles a source"] * len(residual),
        ),
    ]
    significant = [(0.0, "")]
    for sizes, errors, descriptions in families:
        threshold = -ndtri(_FALSE_ALARM_RATE / 2 / max(len(sizes), 1))
        significant += [
            (sizes[i], descriptions[i]) for i in np.flatnonzero(sizes > threshold * errors)
        ]
    size, description = max(significant)
    bound = max((sizes + 2 * errors).max(initial=0) for sizes, errors, _ in families[:2])
    return ProbeResult(float(size / target_norm), description, float(bound / target_norm))


def _list_harmonics(axis: LatticeAxis) -> Float[np.ndarray, "4 windows"]:
    """Return the four slowest functions of zero mean that fit the ends of the axis."""
    phase = np.pi * (np.arange(axis.count) + 0.5) / axis.count
    if axis.period:
        return np.array([f(k * phase) for k in (2, 4) for f in (np.cos, np.sin)])
    return np.cos(np.outer([1, 2, 3, 4], phase))
