"""The libraries of arXiv:2312.05339, and the symmetries of MHD."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Annotated

from pydantic import Field

from closures.discovery.weak_form.fields import Variables
from closures.errors import ParameterError
from closures.physics import mhd, mhd_symmetries
from closures.runtime.validation import validated_dataclass
from closures.sparse.discovery import Discovery, Rule
from closures.sparse.parsimony import Parsimony
from closures.sparse.search import (
    Degree,
    LeftSide,
    Order,
    Search,
    build_library,
    build_polynomial_searches,
)
from closures.sparse.substitution import Substitution
from closures.sparse.symmetry import Symmetries
from closures.sparse.terms import Term
from closures.sparse.trust import TrustTest
from closures.sparse.weak import Windowing


@validated_dataclass
class Method:
    """The test functions, selection rule and trust test. The defaults are those of `wsindy`.

    `targets` names the equations to look for; by default, all. For fields other than those of
    MHD, `left_side` is the derivative to explain, and the library has the products of up to
    `degree` fields under all derivatives of up to `order`.
    """

    windowing: Windowing = field(default_factory=Windowing)
    rule: Rule = field(default_factory=Parsimony)
    trust: TrustTest = field(default_factory=TrustTest)
    targets: Annotated[list[str], Field(min_length=1)] | str | None = None
    left_side: LeftSide = "d_t"
    degree: Degree = 3
    order: Order | None = None

    def build_discovery(self, variables: Variables) -> Discovery:
        names, axes, symmetries = variables.names, variables.axes, None
        steady = (*variables.steady, *variables.coordinates)
        if variables.is_mhd:
            if self.left_side != "d_t":
                reason = "The MHD libraries are for d_t. Name the fields in data.quantities."
                raise ParameterError.from_value("left_side", self.left_side, reason)
            symmetries = build_mhd_symmetries(axes, variables.constants, variables.rms_speed)
            searches = build_mhd_searches(names, axes, steady)
        else:
            if not {*self.left_side[2:]} <= {*axes, "t"}:
                reason = f"The axes of the run are {', '.join(axes)}, t."
                raise ParameterError.from_value("left_side", self.left_side, reason)
            evolving = [name for name in names if name not in (*steady, *variables.static)]
            searches = build_polynomial_searches(
                names, axes, self.degree, self.order, evolving, steady, self.left_side
            )
        targets = [self.targets] if isinstance(self.targets, str) else self.targets or searches
        if unknown := [name for name in targets if name not in searches]:
            reason = f"The fields that evolve are {', '.join(searches)}."
            raise ParameterError.from_value("targets", f"[{','.join(unknown)}]", reason)
        searches = {name: searches[name] for name in targets}
        return Discovery(searches, self.windowing, self.rule, symmetries, self.trust)


def build_mhd_searches(
    names: Sequence[str], axes: Sequence[str], steady: Collection[str] = ()
) -> dict[str, Search]:
    """Tables 2 and 3, for each conserved quantity that evolves, in the fields that vary."""
    searches = {}
    for name, factors in mhd.CONSERVED.items():
        if factors[-1] not in names or factors[-1] in steady:
            continue
        # Total pressure pushes only along the grid's axes, so Table 2 gives it to rho vx alone.
        has_pressure = name == "E" or name in (f"rho_v{axis}" for axis in axes)
        highest = {"pstar": int(has_pressure), "E": int(name == "E")}
        degree = 2 if name in ("rho", *mhd.FIELD) else 3
        blocks = [block for block in names if highest.get(block, degree)]
        target = Term.of(*(factor for factor in factors if factor in names), derivative="t")
        # A solver's numerical diffusion, which sums of library terms would otherwise imitate.
        diffusion = tuple(Term(target.powers, (axis, axis)) for axis in axes)
        library = build_library(blocks, axes, degree, 1, highest, steady)
        searches[name] = Search(target, library, diffusion)
    return searches


def build_mhd_symmetries(
    axes: Sequence[str], constants: Mapping[str, float], speed: float
) -> Symmetries:
    """The reflections and boosts under which the constant fields stay as they are."""
    by_order: dict[tuple, list[Substitution]] = {}
    for images in mhd_symmetries.iter_reflections(axes, constants):
        order = tuple(next(iter(images[f"d_{axis}"])) for axis in mhd.DIRECTIONS)
        by_order.setdefault(order, []).append(Substitution(images))
    free = [i for i in mhd.DIRECTIONS if f"v{i}" not in constants]
    return Symmetries(
        # The axes' own order comes first, and one map of each order gives the rest by flips.
        flips=next(iter(by_order.values())),
        swaps=[changes[0] for changes in by_order.values()],
        boosts=[
            Substitution(mhd_symmetries.build_boost(direction, axes))
            for direction in mhd_symmetries.list_boost_directions(free)
        ],
        speed_symbol=mhd_symmetries.SPEED,
        speed=speed,
        constants=constants,
    )
