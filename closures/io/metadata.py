"""The keys of `Run.metadata`."""

from typing import Any, TypedDict


class FileUnits(TypedDict):
    """One unit of the run in the units `name` of the files: file value = factor * run value."""

    name: str
    n: float
    v: float
    E: float
    B: float
    p: float
    length: float


class RunMetadata(TypedDict, total=False):
    """Optional facts about a run. All values can be written as JSON."""

    dt: float
    """The simulation's time step."""
    gamma: float
    """The adiabatic index."""
    particle_shape: int | None
    """The order of the particle shape, in cells of the simulation."""
    block: list[int]
    """The number of simulation cells that each sample averages, along each axis."""
    moving_window: bool
    staggering: dict[str, list[float]]
    """The displacement, in cells, that the reader removed from each component."""
    time_offsets: dict[str, float]
    """The time of each quantity relative to its snapshot, in steps."""
    frame: list[str]
    """The files' direction for each of x, y and z, if they differ."""
    file_units: FileUnits
    """Absent if the files are in the run's units."""
    caveats: list[str]
    """Approximations and assumptions, for reports."""
    unread: list[str]
    """Entries of the files that no quantity uses."""
    deposited: list[str]
    """The quantities that are computed from particles."""
    static: list[str]
    """The quantities that have no time axis in the files, and are equal in all snapshots."""
    sound_speed: float
    """Of an isothermal MHD run."""
    relativistic: bool
    """Whether an MHD run solved the relativistic equations."""
    source_terms: list[str]
    """The settings that add terms to the equations, such as gravity or collisions."""
    external_fields: list[str]
    """The settings that add an external field to E or B."""
    stream: str
    """The output stream of an Athena++ run."""
    problem: str
    """The built-in problem that wrote the run, with its `version` and `parameters`."""
    version: int
    parameters: dict[str, Any]
    gather: str
    """Where the built-in PIC code interpolates the fields from."""
    solver: dict[str, Any]
    """The settings of the fluid solver that wrote a rollout."""
    blow_up: str | None
    """Why a rollout ended early."""
