"""The four problems of arXiv:2312.05339, in units where the magnetic pressure is B^2/2."""

from dataclasses import KW_ONLY
from math import cos, pi, radians, sin, sqrt
from typing import Annotated

import numpy as np
from pydantic import Field

from closures.runtime.validation import validated_dataclass
from closures.simulate.mhd.problem import (
    AdiabaticIndex,
    Amplitude,
    CellCount,
    CourantNumber,
    DumpCount,
    MHDProblem,
    PlaneProblem,
    Points,
    Scale,
)
from closures.simulate.mhd.solver import InitialState


@validated_dataclass
class BrioWu(MHDProblem):
    """A shock tube at rest. By is `b0` for x < 0 and -`b0` beyond; Bx is `bx_ratio` times `b0`."""

    name = "brio_wu"
    box = ((-0.5, 0.5),)
    periodic = False

    _: KW_ONLY
    nx: CellCount = 256
    t_end: Scale = 0.1
    dumps: DumpCount = 201
    gamma: AdiabaticIndex = 2.0
    cfl: CourantNumber = 0.4
    b0: Amplitude = 1.0
    bx_ratio: Amplitude = 0.75
    p_left: Scale = 1.0
    p_right: Scale = 0.1
    rho_left: Scale = 1.0
    rho_right: Scale = 0.125

    def initial(self, points: Points) -> InitialState:
        left = points.x < 0
        return InitialState(
            rho=np.where(left, self.rho_left, self.rho_right),
            p=np.where(left, self.p_left, self.p_right),
            bx=self.bx_ratio * self.b0,
            by=np.where(left, self.b0, -self.b0),
        )


@validated_dataclass
class Blast(PlaneProblem):
    """A disc at `p_ratio` times the ambient pressure, in a field `angle` degrees from x."""

    name = "blast"
    box = ((-1.0, 1.0), (-1.0, 1.0))
    periodic = True

    _: KW_ONLY
    nx: CellCount = 128
    t_end: Scale = 1.0
    dumps: DumpCount = 101
    gamma: AdiabaticIndex = 5 / 3
    cfl: CourantNumber = 0.3
    b0: Amplitude = 1.0
    angle: Amplitude = 30.0
    p_ratio: Scale = 100.0
    p_ambient: Scale = 0.1
    rho: Scale = 1.0
    radius: Scale = 0.1

    def initial(self, points: Points) -> InitialState:
        inside = np.hypot(points.x, points.y) < self.radius
        return InitialState(
            rho=self.rho,
            p=self.p_ambient * np.where(inside, self.p_ratio, 1.0),
            bx=self.b0 * cos(radians(self.angle)),
            by=self.b0 * sin(radians(self.angle)),
        )


@validated_dataclass
class OrszagTang(PlaneProblem):
    """A vortex: v = v0 (sin 2 pi y, -sin 2 pi x) and B = b0 (sin 2 pi y, sin 4 pi x)."""

    name = "orszag_tang"
    box = ((-0.5, 0.5), (-0.5, 0.5))
    periodic = True

    _: KW_ONLY
    nx: CellCount = 500
    t_end: Scale = 1.0
    dumps: DumpCount = 101
    gamma: AdiabaticIndex = 5 / 3
    cfl: CourantNumber = 0.4
    b0: Amplitude = 1 / sqrt(4 * pi)
    v0: Amplitude = 1.0
    rho: Scale = 25 / (36 * pi)
    p: Scale = 5 / (12 * pi)

    def initial(self, points: Points) -> InitialState:
        # Each face gets the mean of the field over it, which is a difference of the potential.
        dx, dy = (
            float(np.ptp(faces)) / (faces.size - 1) for faces in (points.x_faces, points.y_faces)
        )
        return InitialState(
            rho=self.rho,
            p=self.p,
            vx=self.v0 * np.sin(2 * pi * points.y),
            vy=-self.v0 * np.sin(2 * pi * points.x),
            bx=self.b0 * np.sinc(dy) * np.sin(2 * pi * points.y),
            by=self.b0 * np.sinc(2 * dx) * np.sin(4 * pi * points.x),
        )


@validated_dataclass
class ShockCloud(PlaneProblem):
    """Gas beyond x = `front` flows at `v0` towards a dense cloud on its left; Bx = By = `b0`."""

    name = "shock_cloud"
    box = ((0.0, 200.0), (0.0, 90.0))
    periodic = False

    _: KW_ONLY
    nx: CellCount = 200
    t_end: Scale | None = None
    dumps: DumpCount = 101
    gamma: AdiabaticIndex = 5 / 3
    cfl: CourantNumber = 0.3
    b0: Amplitude = 2.0
    v0: Annotated[Amplitude, Field(ge=0)] = 5.0
    p: Scale = 1.0
    rho_ambient: Scale = 1.0
    rho_cloud: Scale = 5.0
    radius: Scale = 15.0
    cloud_x: Amplitude = 155.0
    cloud_y: Amplitude = 45.0
    front: Amplitude = 180.0

    @property
    def duration(self) -> float:
        """Without `t_end`, the paper's 200/(0.75 v0). Gas at rest takes the time of v0 = 1."""
        return 200 / (0.75 * (self.v0 or 1)) if self.t_end is None else self.t_end

    def initial(self, points: Points) -> InitialState:
        inside = np.hypot(points.x - self.cloud_x, points.y - self.cloud_y) < self.radius
        return InitialState(
            rho=np.where(inside, self.rho_cloud, self.rho_ambient),
            p=self.p,
            vx=np.where(points.x > self.front, -self.v0, 0.0),
            bx=self.b0,
            by=self.b0,
        )
