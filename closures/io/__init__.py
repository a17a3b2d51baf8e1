"""Runs, the HDF5 store and one reader per foreign format."""
