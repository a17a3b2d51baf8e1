"""Upgrade checkpoints of earlier formats in memory. tests/fixtures holds files of each format."""

from collections.abc import Callable
from math import inf
from typing import Any

from torch.nn import functional

from closures.physics.reference_state import ReferenceState


def _migrate_format_1(checkpoint: dict[str, Any], record: dict[str, Any]) -> None:
    """Format 2 adds plasma parameters to the networks, and a record for each run."""
    if record["kind"] != "closure":
        return
    settings, calibration, data = record["settings"], record["calibration"], record.pop("data")
    if record["name"] == "nonlocal":
        settings.setdefault("resolution", 0.0)
    state = checkpoint["state_dict"]
    if "closure.network.spread" in state:
        for key, padding, value in (
            ("closure.network.weights.0", (0, 4), 0.0),
            ("closure.network.mean", (0, 0, 0, 4), 0.0),
            ("closure.network.spread", (0, 0, 0, 4), 1.0),
        ):
            state[key] = functional.pad(state[key], padding, value=value)

    species = data["species"] or {}
    calibration["upstream"] |= {key: species[key] for key in ("charge", "mass") if key in species}
    # The mass ratio was not recorded, so any counts as within the range.
    *known, _ = ReferenceState(**calibration["upstream"]).get_parameters()
    calibration |= {"parameter_low": [*known, 1.0], "parameter_high": [*known, inf]}
    common = {key: data[key] for key in ("species", "units", "grid")}
    common["reference"] = calibration["upstream"]
    common["options"] = {key: x for key, x in data["options"].items() if x not in (None, {})}
    if len(data["fingerprints"]) == 1:
        common["mean_pressure"] = calibration["upstream"]["p"]
    problem = data.get("problem") and {"name": "reconnection", **data["problem"]}
    # `path` names the scored runs, which are the training runs only if their fingerprints match.
    calibration["runs"] = [
        common | {"role": "training", "path": None, "fingerprint": x, "t_max": data["t_max"]}
        for x in data["fingerprints"]
    ] + [common | {"role": "test", "path": path, "problem": problem} for path in data["path"]]
    calibration["p0"] = data["p0"]
    checkpoint["hyper_parameters"] = {"closure": {"name": record["name"], "settings": settings}}


MIGRATIONS: dict[int, Callable[[dict[str, Any], dict[str, Any]], None]] = {1: _migrate_format_1}
"""For each format, the function that turns a checkpoint and its record into the next format."""
