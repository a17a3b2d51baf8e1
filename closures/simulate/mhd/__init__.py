"""Ideal MHD: the solver, and the four problems of arXiv:2312.05339."""

from closures.simulate.mhd.problem import MHDProblem, PlaneProblem
from closures.simulate.mhd.setups import Blast, BrioWu, OrszagTang, ShockCloud

__all__ = ["Blast", "BrioWu", "MHDProblem", "OrszagTang", "PlaneProblem", "ShockCloud"]
