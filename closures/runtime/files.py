"""Atomic writes, and guards against replacing inputs or existing files."""

import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from closures.errors import InputError
from closures.runtime.locks import lock_output

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


def to_absolute_paths(paths: Paths) -> list[Path]:
    listed = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    return [Path(str(path)).expanduser().absolute() for path in listed]


def refuse_replacing_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise `InputError` if an output is the same file as an input, under any name or link."""
    existing = {_get_file_id(path): path for path in outputs}
    existing.pop(None, None)
    for path in inputs if existing else ():
        if output := existing.get(_get_file_id(path)):
            alias = "" if output.absolute() == path.absolute() else f" (as {path})"
            raise InputError(
                f"{output} is an input of this command{alias} and cannot be replaced, even with "
                "overwrite=true. Choose another output path."
            )


def _get_file_id(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        # realpath collapses "new/..", which exists once the parents have been created.
        status = Path(os.path.realpath(path)).stat() if ".." in path.parts else path.stat()
        return status.st_dev, status.st_ino
    return None


def refuse_overwrite(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise `InputError` unless the file `path` is new, or `overwrite` and none of `inputs`."""
    if path.is_dir():
        raise InputError(f"{path} is a directory. Give the name of a file.")
    refuse_replacing_inputs([path], inputs)
    if _get_file_id(path) and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass overwrite=true.")


def commit_file(finished: Path, path: Path) -> None:
    """Sync `finished` to disk and rename it to `path`, which a crash then cannot truncate."""
    with finished.open("r+b") as handle:
        os.fsync(handle.fileno())
    finished.replace(path)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden name with the same suffix, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        commit_file(temporary, path)
    except OSError as error:
        if error.errno and str(error.filename or temporary) == str(temporary):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


@contextmanager
def open_output_file(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Lock `path`, check it with `refuse_overwrite`, and replace it with `replace_atomically`."""
    refuse_overwrite(path, overwrite, inputs)
    with lock_output(path), replace_atomically(path) as temporary:
        refuse_overwrite(path, overwrite)
        yield temporary
