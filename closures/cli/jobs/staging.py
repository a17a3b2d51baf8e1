"""Replace the results in an output directory only when the new ones are complete.

New files collect in a hidden staging directory. The commit first writes a journal, so that the
next job can complete a commit that was interrupted.
"""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from closures.report.jobs import RECORD, JobRecord

STAGING = ".staging"
_JOURNAL = "commit.json"


def list_files(directory: Path, names: Iterable[str]) -> list[str]:
    """Return the existing files among `names` and below them, relative to `directory`."""
    paths = [directory / name for name in names]
    # job.json may have been edited, and must not lead outside its directory.
    paths = [path for path in paths if path.parent.resolve().is_relative_to(directory.resolve())]
    # Hidden files are locks, or the temporary files of killed writers.
    paths += [file for path in paths if path.name != ".." for file in path.glob("**/[!.]*")]
    return list(dict.fromkeys(p.relative_to(directory).as_posix() for p in paths if p.is_file()))


def list_staged_files(directory: Path) -> list[str]:
    """Return the staged results, without the records."""
    names = list_files(directory / STAGING, [p.name for p in (directory / STAGING).glob("[!.]*")])
    return [n for n in names if n not in (RECORD, _JOURNAL)]


def commit_staged_files(directory: Path, record: JobRecord) -> None:
    """Move the staged files into `directory`, and make `record` its job.json."""
    record.write(directory / STAGING, _JOURNAL)
    complete_commit(directory)


def complete_commit(directory: Path) -> None:
    """Carry out the commit that the journal describes, if there is one. Safe to repeat."""
    staging = directory / STAGING
    record = JobRecord.read(staging, _JOURNAL)
    if record is None:
        return
    earlier = JobRecord.read(directory) or JobRecord({})
    replace(earlier, finished=False).write(directory)
    for name in list_staged_files(directory):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        # A symlink may put checkpoints/ on another file system.
        shutil.move(staging / name, directory / name)
    for name in set(list_files(directory, earlier.files)) - set(record.files):
        (directory / name).unlink()
    (staging / RECORD).unlink(missing_ok=True)
    (staging / _JOURNAL).replace(directory / RECORD)
    shutil.rmtree(staging, ignore_errors=True)
