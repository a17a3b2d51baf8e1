"""A plasma whose steps run on a CUDA device, and whose diagnostics run on the host."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numba import cuda, njit
from rich.filesize import decimal

from closures.errors import InputError
from closures.io.run import Grid, Species
from closures.simulate.pic import cuda_kernels as kernels
from closures.simulate.pic import maxwell
from closures.simulate.pic.bins import COORDINATES, Bins, allocate_bins
from closures.simulate.pic.maxwell import HALO
from closures.simulate.pic.plasma import Plasma, State
from closures.simulate.pic.simd import WIDTH

MAX_PARTICLES = 2**31 - 1
_PARTICLE_BYTES, _CELL_BYTES = 48, 340


def require_device(particle_count: float, cell_count: int) -> None:
    """Raise `InputError` unless there is a CUDA device that can hold a run of this size."""
    if not cuda.is_available():
        raise InputError(
            "device=cuda found no usable GPU. It needs an NVIDIA driver and the cuda extra "
            "(pip install '.[cuda]' in a clone of closures). Or use device=cpu."
        )
    needed = int(_PARTICLE_BYTES * particle_count + _CELL_BYTES * cell_count)
    free = cuda.current_context().get_memory_info().free
    if needed > free or particle_count > MAX_PARTICLES:
        raise InputError(
            f"The run has {particle_count:.3g} particles and needs {decimal(needed)} on the GPU. "
            f"The limits are {MAX_PARTICLES:.3g} and the free {decimal(int(min(free, 1e18)))}. "
            "Use fewer cells or particles, or device=cpu."
        )


class CudaPlasma(Plasma):
    """`advance` queues a step on the device. The host's state is valid only after `synchronize`."""

    def __init__(
        self, grid: Grid, species: Sequence[Species], state: State, **settings: Any
    ) -> None:
        super().__init__(grid, species, state, **settings)
        self._host_step, counts = self.step, self.bins.counts.ravel()
        total = int(counts.sum())
        self._staging = np.empty((COORDINATES, total), np.float32)
        bins = np.zeros((3, counts.size + 1), np.int32)
        bins[kernels.START, :-1], bins[kernels.COUNT, :-1] = counts.cumsum() - counts, counts
        _copy_particles(self.bins, self._staging, bins[kernels.START], False)
        self._device_bins = bins = cuda.to_device(bins)
        self._particles = particles = cuda.device_array((2, *self._staging.shape), np.float32)
        particles[kernels.SORTED].copy_to_device(self._staging)
        targets = cuda.device_array((2, total), np.int32)
        self._fields = fields = cuda.to_device(np.array([self.E, self.B, self.B, self.E]))
        centred = np.moveaxis(self.parameters.nodes[1:-1, 1:-1, :6], -1, 0)
        nodes = cuda.to_device(np.ascontiguousarray(centred))
        sums = cuda.to_device(np.zeros((3, WIDTH, *grid.shape), np.int64))
        by_species = np.column_stack([self.parameters.kicks, [s.charge for s in species]])
        constants = cuda.to_device(np.r_[self._courant, by_species.ravel()].astype(np.float32))
        stencils = np.einsum("at,bpt->abpt", *self._currents[1:3], dtype=float, order="C")
        weights = cuda.to_device(stencils * self.weight / float(kernels.FIXED_POINT))
        taps, courant, cells = (
            cuda.to_device(self._taps),
            self._courant,
            counts.size // len(species),
        )
        # About 12 particles for each thread outweigh its loads of fields and its atomic sums.
        lanes = 2 ** int(np.clip(np.log2(total / cells / 8), 0, 5))
        push = (particles, targets, bins, nodes, sums, constants, self.order, lanes)
        electric = (fields, taps, particles, targets, bins, self.dt, *courant)
        self._launches = [
            _configure(kernels.push_particles, cells * lanes, push),
            _configure(kernels.collect_current, cells, (fields, sums, weights, bins, *courant)),
            _configure(kernels.advance_electric, max(cells, total), electric),
            _configure(kernels.finish_step, cells, (fields, nodes, sums, bins, *courant)),
        ]

    def advance(self) -> None:
        for launch in self._launches:
            launch()
        self.step += 1

    def synchronize(self) -> None:
        if self._host_step == self.step:
            return
        bins = self._device_bins.copy_to_host()
        self._particles[kernels.SORTED].copy_to_host(self._staging)
        counts = bins[kernels.COUNT, :-1].reshape(self.bins.counts.shape)
        self.bins = allocate_bins(counts.astype(np.int64))
        _copy_particles(self.bins, self._staging, bins[kernels.START], True)
        halo = [(0, 0), (0, 0), (0, 0), (HALO, HALO)]
        self._E, self._B = np.pad(self._fields[: kernels.B_HALF].copy_to_host(), halo, "wrap")
        maxwell.centre_fields(self._E, self._B, self.parameters.nodes)
        self._host_step = self.step

    def __exit__(self, *exception: object) -> None:
        # A worker of a sweep must not hold device memory between its jobs.
        del self._launches, self._particles, self._fields, self._device_bins
        super().__exit__(*exception)


def _configure(kernel: Any, thread_count: int, arguments: tuple) -> partial[None]:
    with warnings.catch_warnings():
        # Numba warns of a grid that is too small to fill the device.
        warnings.filterwarnings("ignore", "(?s).*Grid size")
        blocks = -(-int(thread_count) // kernels.BLOCK_THREADS)
        return partial(kernel[blocks, kernels.BLOCK_THREADS], *arguments)


@njit(cache=True)
def _copy_particles(bins: Bins, packed: np.ndarray, starts: np.ndarray, to_bins: bool) -> None:
    """Copy between `bins` and the array [coordinate, particle] with bin b from `starts[b]`."""
    for b, count in enumerate(bins.counts.ravel()):
        for c in range(COORDINATES):
            for k in range(count):
                index = (bins.start[b] + k // WIDTH, c, k % WIDTH)
                if to_bins:
                    bins.blocks[index] = packed[c, starts[b] + k]
                else:
                    packed[c, starts[b] + k] = bins.blocks[index]
