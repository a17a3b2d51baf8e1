"""The settings of a Gkeyll run, which only its Lua input file records."""

from collections.abc import Collection
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from closures.errors import InputError
from closures.io.readers.gkeyll.lua import Table, read_app

DECK_HINT = "Put the run's Lua input file beside the frames as RUN.lua, or set data.deck to it."
COMPONENT_COUNTS = {"IsoEuler": 4, "Euler": 5, "TenMoment": 10}
_APP_SOURCES = ("hasCollision", "hasBraginskii")
_SPECIES_SOURCES = ("appliedAcceleration", "nTSource", "hasFriction", "hasVolumeSources")
_FIELD_SOURCES = ("appliedCurrent", "hasVolumeSources")


@dataclass(frozen=True)
class Deck:
    """`path` is None, and the tables are empty, if the run has no input file."""

    path: Path | None
    app: Table

    @classmethod
    def from_file(cls, path: Path | None) -> "Deck":
        app = read_app(path) if path else Table()
        if path and "Moments" not in app.constructor:
            raise InputError(f"{path} calls {app.constructor}. Only the Moments app is read.")
        if app.sets("mapc2p"):
            raise InputError(f"{path} sets mapc2p. Only uniform Cartesian grids are read.")
        return cls(path, app)

    @property
    def species(self) -> dict[str, Table]:
        tables = {key: x for key, x in self.app.fields.items() if isinstance(x, Table)}
        return {key: table for key, table in tables.items() if table.kind == "Species"}

    @property
    def field(self) -> Table:
        table = self.app.fields.get("field")
        return table if isinstance(table, Table) else Table()

    def get_number(self, table: Table, key: str, default: float | None = None) -> float:
        value = table.fields.get(key, default)
        if type(value) is not float or not isfinite(value):
            raise InputError(
                f"{self.path}: {key} of {table.kind} is not a constant, and the file is not "
                "executed. Set data.deck to a copy that gives the number."
            )
        return value

    def get_equation(self, name: str, component_count: int) -> Table:
        """Return the equation of the species `name`, whose frames have `component_count` values."""
        equation: object
        if self.path is None:
            kinds = [kind for kind, count in COMPONENT_COUNTS.items() if count == component_count]
            equation = Table(kinds[0] if kinds else f"of {component_count} components")
        elif name not in self.species:
            raise InputError(f"{self.path} has no species {name}. Set data.deck to the run's file.")
        else:
            equation = self.species[name].fields.get("equation")
        if not isinstance(equation, Table):
            raise InputError(f"{self.path}: the equation of {name} is not a constant table.")
        if equation.kind not in COMPONENT_COUNTS:
            raise InputError(
                f"The species {name} has the equation {equation.kind}. "
                f"Only {', '.join(COMPONENT_COUNTS)} are read."
            )
        if COMPONENT_COUNTS[equation.kind] != component_count:
            raise InputError(
                f"{self.path} gives {name} the equation {equation.kind}, but its frames have "
                f"{component_count} components. Set data.deck to the run's file."
            )
        return equation

    def get_periodic(self, ndim: int) -> list[bool] | None:
        directions = self.app.fields.get("periodicDirs", Table() if self.path else None)
        if not isinstance(directions, Table) or not all(type(x) is float for x in directions.items):
            return None
        return [axis + 1 in directions.items for axis in range(ndim)]

    def list_source_terms(self, series: Collection[str]) -> list[str]:
        """Return the settings that add terms, from the deck and the names of the `series`."""
        terms = list(filter(self.app.sets, _APP_SOURCES))
        terms += filter(self.field.sets, _FIELD_SOURCES)
        terms += ["appliedCurrent"] * ("app_current" in series)
        terms += ["appliedAcceleration" for name in series if name.endswith("-app_accel")]
        for name, table in (self.species | {"field": self.field}).items():
            terms += filter(table.sets, _SPECIES_SOURCES)
            terms += [f"evolve = false ({name})"] * (table.fields.get("evolve") is False)
        return terms
