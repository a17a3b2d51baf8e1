"""The checkpoint format. Reading one runs no code and imports nothing that the file names."""

import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from closures.errors import InputError
from closures.runtime.hashing import compute_digest
from closures.training.migrations import MIGRATIONS

RECORD_KEY = "closures"
FORMAT_VERSION = 2
_REMEDY = "Give checkpoints/last.ckpt of a job."


def add_record(checkpoint: dict[str, Any], record: dict[str, Any], is_finished: bool) -> None:
    """Add `record` to a Lightning checkpoint, with the format and a checksum of the weights."""
    header = {"format_version": FORMAT_VERSION, "finished": is_finished}
    checkpoint[RECORD_KEY] = {**header, "checksum": _compute_checksum(checkpoint), **record}


def verify_and_migrate(checkpoint: dict[str, Any], source: str) -> dict[str, Any]:
    """Upgrade `checkpoint` in place and return its record. `source` names it in errors."""
    record = checkpoint[RECORD_KEY]
    version = record["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade closures."
        )
    if version > 1 and record["checksum"] != _compute_checksum(checkpoint):
        raise InputError(f"{source} is damaged: its weights fail the checksum. Use another copy.")
    if version < FORMAT_VERSION:
        for earlier in range(version, FORMAT_VERSION):
            MIGRATIONS[earlier](checkpoint, record)
        record |= {"format_version": FORMAT_VERSION, "checksum": _compute_checksum(checkpoint)}
    return record


def find_checkpoint_file(path: str | PathLike[str] | None) -> Path:
    """Return `path`, or the last checkpoint below it if it is the output directory of a job."""
    if not path:
        raise InputError(f"ckpt is not set. {_REMEDY}")
    file = Path(str(path)).expanduser()
    file = file / "checkpoints" / "last.ckpt" if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"{file} does not exist. {_REMEDY}")
    return file


def read_checkpoint(path: str | PathLike[str] | None) -> dict[str, Any]:
    """Return the verified checkpoint at `path` in the current format."""
    file = find_checkpoint_file(path)
    try:
        # torch writes a CRC-32 for every part of the archive, and does not check it on loading.
        with zipfile.ZipFile(file) as archive:
            if archive.testzip() is not None:
                raise InputError(f"{file} is damaged: it fails its checksum. Use another copy.")
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        verify_and_migrate(checkpoint, str(file))
    except (PermissionError, InputError):
        raise
    # Unpickling a damaged or foreign file can fail with nearly any exception.
    except Exception as error:
        raise InputError(
            f"{file} is damaged, or not a checkpoint of closures. {_REMEDY}"
        ) from error
    return checkpoint


def _compute_checksum(checkpoint: dict[str, Any]) -> str:
    tensors = {
        name: compute_digest(value.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
        for name, value in checkpoint["state_dict"].items()
        if isinstance(value, torch.Tensor)
    }
    return compute_digest(tensors)
