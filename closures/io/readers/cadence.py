"""Detect missing and truncated dumps."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import TypeVar
from warnings import warn

from closures.errors import InputError

Dump = TypeVar("Dump")


def find_missing_dumps(numbers: Iterable[int], end: int | None = None) -> list[int]:
    """Return the dump numbers that the most common interval skips, up to `end` or the last."""
    ordered = sorted(numbers)
    intervals = Counter(b - a for a, b in pairwise(ordered))
    if not intervals:
        return []
    step = min(intervals, key=lambda interval: (-intervals[interval], interval))
    inner = [(a, b) for a, b in pairwise(ordered) if (b - a) % step == 0]
    spans = [*inner, (ordered[-1], (end or 0) + 1)]
    # A gap of over 10 intervals is taken as intended, as between windows of consecutive steps.
    return [n for a, b in spans if b - a <= 10 * step for n in range(a + step, b, step)]


def drop_truncated_dump(dumps: Sequence[Dump], check: Callable[[Dump], object]) -> Sequence[Dump]:
    """Return `dumps` without the last if `check` raises InputError on it, as after a killed job."""
    if len(dumps) > 1:
        try:
            check(dumps[-1])
        except InputError as error:
            warn(f"The last dump is left out. {error}", stacklevel=2)
            return dumps[:-1]
    return dumps
