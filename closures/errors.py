"""The errors that users see without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class InputError(ValueError):
    """Bad input. The message names the file or key, the cause and the remedy."""


class ParameterError(InputError):
    """An invalid setting. The message is `key`, a dotted parameter name, followed by `problem`."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key}{self.problem}"

    @classmethod
    def from_value(cls, key: str, value: object, reason: str) -> Self:
        """Build the message "KEY=VALUE is not valid. REASON"."""
        text = "null" if value is None else str(value)
        return cls(key, f"={text:.80} is not valid. {reason}")

    def add_prefix(self, prefix: str) -> Self:
        """Return the same error with its key placed below `prefix`."""
        return type(self)(".".join(filter(None, (prefix, self.key))), self.problem)


class UnknownKeyError(ParameterError):
    """A setting named `key` does not exist."""

    def __init__(self, key: str, problem: str = "") -> None:
        super().__init__(key, problem or " is not a known key. Remove it or correct its spelling.")


@contextmanager
def prefix_keys(prefix: str) -> Iterator[None]:
    """Place the key of any `ParameterError` raised in the block below `prefix`."""
    try:
        yield
    except ParameterError as error:
        raise error.add_prefix(prefix) from None


def make_missing_extra_error(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs the {extra} extra. In a clone of closures, run: pip install '.[{extra}]'"
    )


class RegressionError(InputError):
    """A regression that cannot be posed on the given data."""
