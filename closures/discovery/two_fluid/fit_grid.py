"""The fits that share one pass over the data: every combination of some settings and seeds."""

from dataclasses import asdict, dataclass, replace
from itertools import product
from math import prod
from typing import Annotated, Any, Self

from pydantic import Field

from closures.discovery.two_fluid.boosts import CopyCount, LorentzBoosts, LorentzFactor
from closures.errors import ParameterError
from closures.runtime.validation import Integer, validated_dataclass

MAX_FITS, _MAX_ROWS = 1000, 10_000_000
SampleCount = Annotated[Integer, Field(ge=2, le=1_000_000)]
_RowCount = Annotated[Integer, Field(ge=2, le=1_000_000)]
_NOT_EMPTY = Field(min_length=1)


@dataclass(frozen=True)
class FitConfig:
    """A fit to the first `samples` volumes that `seed` draws, and to their `boosts`."""

    samples: int
    boosts: LorentzBoosts
    seed: int

    @property
    def uses_lab(self) -> bool:
        return self.boosts.keep_lab or not self.boosts.copies

    @property
    def row_count(self) -> int:
        return round(self.samples * (self.boosts.copies + self.uses_lab))

    def drop_boosts(self) -> Self:
        return replace(self, boosts=LorentzBoosts(copies=0))

    def to_dict(self) -> dict[str, Any]:
        sizes = {"samples": self.samples, "rows": self.row_count}
        return {**sizes, **asdict(self.boosts), "seed": self.seed}


@validated_dataclass
class FitGrid:
    """Lists of values to combine. `rows` sets the copies that give that many rows in total."""

    samples: Annotated[list[SampleCount], _NOT_EMPTY] | None = None
    rows: Annotated[list[_RowCount], _NOT_EMPTY] | None = None
    copies: Annotated[list[CopyCount], _NOT_EMPTY] | None = None
    gamma_max: Annotated[list[LorentzFactor], _NOT_EMPTY] | None = None

    def expand(self, base: FitConfig, repeats: int) -> list[FitConfig]:
        """Return `base` with each combination of values, for `repeats` successive seeds."""
        varied = {key: values for key, values in asdict(self).items() if values}
        if repeats * prod(map(len, varied.values())) > MAX_FITS:
            raise ParameterError("vary", f" and repeats give over {MAX_FITS} fits. List fewer.")
        fits: dict[FitConfig, None] = {}
        for values in product(*varied.values()):
            changes = dict(zip(varied, values, strict=True))
            samples, rows = changes.pop("samples", base.samples), changes.pop("rows", None)
            if rows is not None:
                if rows < samples:
                    continue
                changes |= {"copies": rows / samples - 1, "keep_lab": True}
            boosts = replace(base.boosts, **changes)
            fits |= {FitConfig(samples, boosts, base.seed + k): None for k in range(repeats)}
        if not fits:
            raise ParameterError.from_value("vary.rows", self.rows, "All are below samples.")
        if (largest := max(fits, key=lambda fit: fit.row_count)).row_count > _MAX_ROWS:
            raise ParameterError.from_value(
                "vary.copies" if self.copies else "boost.copies",
                largest.boosts.copies,
                f"With samples={largest.samples} it exceeds {_MAX_ROWS:,} rows. Lower either.",
            )
        return list(fits)
