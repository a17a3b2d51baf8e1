"""LightningModules, metrics and checkpoints of closures."""
