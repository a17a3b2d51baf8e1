"""Read the text of input decks, and describe their settings in a run's metadata."""

from collections.abc import Iterable
from pathlib import Path

from closures.errors import InputError
from closures.io.metadata import RunMetadata

# Archives, dumps and scripts whose names can resemble those of input files.
_OTHER_SUFFIXES = (".bz2", ".gz", ".h5", ".log", ".png", ".py", ".tar", ".tgz", ".xz", ".zip")


def list_deck_candidates(directory: Path, pattern: str) -> list[Path]:
    """Return the visible files in `directory` that match the glob `pattern` and can be decks."""
    paths = (path for path in sorted(directory.glob(pattern)) if not path.name.startswith("."))
    return [path for path in paths if path.suffix not in _OTHER_SUFFIXES and path.is_file()]


def read_deck_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Set data.deck to the run's input file.")
    text = path.read_text("utf-8-sig", "replace")
    if not text.strip():
        raise InputError(f"{path} is empty. Restore the run's input file, or remove it.")
    if "\0" in text:
        raise InputError(
            f"{path} contains NUL bytes, so its encoding is probably UTF-16. Save it as UTF-8."
        )
    return text


def describe_settings(
    caveats: Iterable[str] = (),
    source_terms: Iterable[str] = (),
    external_fields: Iterable[str] = (),
) -> RunMetadata:
    """Return the metadata of a deck, with a caveat for each non-empty list of settings.

    `source_terms` are the settings that add terms to the equations but leave the dumped values
    valid, and `external_fields` those whose fields the reader adds to the dumped E and B.
    """
    metadata = RunMetadata(caveats=list(caveats))
    if fields := list(dict.fromkeys(external_fields)):
        metadata["external_fields"] = fields
        metadata["caveats"].append(f"E and B include the external fields of {', '.join(fields)}.")
    if terms := list(dict.fromkeys(source_terms)):
        metadata["source_terms"] = terms
        metadata["caveats"].append(
            f"The equations of this run differ from the ideal ones by {', '.join(terms)}."
        )
    return metadata
