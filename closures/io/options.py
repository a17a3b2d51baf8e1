"""The options of `open_run`."""

from collections.abc import Mapping, Sequence
from dataclasses import field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from closures.errors import InputError, ParameterError, UnknownKeyError
from closures.runtime.validation import Integer, Number, Positive, validated_dataclass


def _convert_number_to_text(value: Any) -> Any:
    """YAML reads a name such as 0 as a number."""
    return str(value) if type(value) in (int, float) else value


def _split_letters(value: Any) -> Any:
    """Accept "tyx" and "t,y,x" for ["t", "y", "x"]."""
    return [x for x in value if x not in ", "] if isinstance(value, str) else value


def _make_absolute(value: Any) -> Any:
    """The options are saved with checkpoints, and reused from other directories."""
    return str(Path(value).expanduser().absolute()) if isinstance(value, str | Path) else value


Name = Annotated[str, BeforeValidator(_convert_number_to_text)]
Index = Annotated[Integer, Field(ge=0)]


@validated_dataclass
class ReadOptions:
    """Facts that the files lack or leave open. conf/reading.yaml describes each field.

    A reader uses those that apply to its format.
    """

    species: Name | None = None
    mass: Positive | None = None
    charge: Number | None = None
    gamma: Annotated[Number, Field(gt=1)] | None = None
    relativistic: bool | None = None
    periodic: list[bool] | None = None
    series: Name | None = None
    averaged: bool | None = None
    staggering: Literal["yee", "none"] | None = None
    fraction: Annotated[Positive, Field(le=1)] | None = None
    momentum_lag: bool | None = None
    deck: Annotated[str, BeforeValidator(_make_absolute)] | None = None
    n0: Positive | None = None
    unit_density: Positive | None = None
    units: Literal["plasma", "mhd", "si", "arbitrary"] | None = None
    names: dict[Name, Name] = field(default_factory=dict)
    axes: Annotated[list[str], BeforeValidator(_split_letters)] | None = None
    spacing: dict[str, Positive] = field(default_factory=dict)
    trajectories: Annotated[list[Index], Field(min_length=1, max_length=10_000)] | None = None

    def __post_init__(self) -> None:
        for axis in self.spacing.keys() - set("txyz"):
            raise ParameterError(f"spacing.{axis}", " is not known. The axes are t, x, y and z.")
        if self.charge == 0:
            raise ParameterError.from_value("charge", 0, "Give the charge in units of e.")

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        """Validate `options`, in which None stands for the default."""
        known = [entry.name for entry in fields(cls)]
        for key in options.keys() - known:
            raise UnknownKeyError(key, f" is not known. Readers take: {', '.join(known)}.")
        return cls(**{key: value for key, value in options.items() if value is not None})

    def to_mapping(self) -> dict[str, Any]:
        """Return the options that are set, as plain values that `open_run` accepts."""
        return {key: value for key, value in vars(self).items() if value not in (None, {})}

    def resolve_periodic(self, recorded: Sequence[bool]) -> tuple[bool, ...]:
        """Return `periodic` if it is set, otherwise the flags that the files record."""
        if self.periodic is not None and len(self.periodic) != len(recorded):
            raise InputError(
                f"data.periodic={self.periodic} does not fit a {len(recorded)}D run. "
                f"Give one flag per axis, as in [{','.join(['true'] * len(recorded))}]."
            )
        return tuple(map(bool, recorded if self.periodic is None else self.periodic))
