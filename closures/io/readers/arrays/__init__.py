"""Read plain arrays from .npz, .mat, HDF5 and NetCDF-4 files, or from an xarray Dataset."""

from closures.io.readers.arrays.containers import is_array_file
from closures.io.readers.arrays.reader import open_arrays


class ArrayReader:
    description = "a file of arrays (.npz, .mat, .h5, .nc)"
    can_read = staticmethod(is_array_file)
    open = staticmethod(open_arrays)
