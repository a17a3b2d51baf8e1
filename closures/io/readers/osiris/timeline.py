"""Sort the dumps, and report those that are missing, repeated or truncated."""

from collections.abc import Sequence
from typing import NamedTuple
from warnings import warn

import numpy as np

from closures.errors import InputError
from closures.io.readers.cadence import drop_truncated_dump, find_missing_dumps
from closures.io.readers.osiris.reports import Report


class Timeline(NamedTuple):
    numbers: list[int]
    times: np.ndarray
    steps: np.ndarray


def remove_truncated_dump(reports: Sequence[Report]) -> None:
    """Remove the last dump from every report if any of its files is damaged."""
    numbers = sorted({number for report in reports for number in report.files})

    def check_dump(number: int) -> None:
        for report in reports:
            if number in report.files:
                report.read_time_and_step(number)

    if len(drop_truncated_dump(numbers, check_dump)) < len(numbers):
        for report in reports:
            report.files.pop(numbers[-1], None)


def read_timeline(reports: Sequence[Report]) -> Timeline:
    """Return every dump that any of `reports` has."""
    sources = {number: report for report in reversed(reports) for number in report.files}
    numbers = sorted(sources)
    entries = [sources[number].read_time_and_step(number) for number in numbers]
    times = np.array([time for time, _ in entries], float)
    for index in np.flatnonzero(np.diff(times) <= 0) + 1:
        raise InputError(
            f"{sources[numbers[index]].files[numbers[index]]} is at t = {times[index]:g}, "
            "no later than the dump before it. Remove the repeated dumps."
        )
    gaps = {r: missing for r in reports if (missing := find_missing_dumps(r.files, numbers[-1]))}
    for report, missing in list(gaps.items())[:1]:
        others = f" {len(gaps) - 1} more reports have gaps." if len(gaps) > 1 else ""
        warn(
            f"{report.first_file.parent} lacks {len(missing)} of its dumps, the first being number "
            f"{missing[0]}.{others}",
            stacklevel=2,
        )
    return Timeline(numbers, times, np.array([step for _, step in entries], np.int64))
