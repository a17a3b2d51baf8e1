"""LightningDataModules, sampling and random symmetry transforms."""
