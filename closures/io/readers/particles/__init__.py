"""Moments deposited from particle dumps, whichever code wrote them."""

from closures.io.readers.particles.dumps import BATCH_SIZE, Batch, ParticleDumps, reject_selection
from closures.io.readers.particles.views import GRIDS, PARTICLES, add_particles

__all__ = [
    "BATCH_SIZE",
    "GRIDS",
    "PARTICLES",
    "Batch",
    "ParticleDumps",
    "add_particles",
    "reject_selection",
]
