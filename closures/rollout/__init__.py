"""Evaluation of closures inside the fluid solver."""
