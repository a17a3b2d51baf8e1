"""Validation of settings against their type annotations, with pydantic.

Library code declares types and bounds and knows no config keys. A violation raises
`ParameterError`, to which the command line adds the key of the config group.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import wraps
from typing import Annotated, Any, ParamSpec, TypeVar, dataclass_transform

import pydantic
from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from closures.errors import InputError, ParameterError, UnknownKeyError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_CONFIG = ConfigDict(
    extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
)
# pydantic puts the name of the tried member of a union into the location of an error.
_UNION_MEMBERS = ("bool", "float", "int", "str")
# pydantic's messages name Python types, and users write YAML.
_REWORDINGS = {
    r", unable to .*": "",
    r"a valid boolean": "true or false",
    r"an instance of Sequence|a valid tuple": "a list",
    r"a (valid )?dictionary( or an instance of \w+)?": "a mapping of keys to values",
}


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


# Bounds precede the validator so that pydantic applies them natively.
_NOT_BOOL = BeforeValidator(_reject_bool)
Number = Annotated[float, _NOT_BOOL]
Integer = Annotated[int, _NOT_BOOL]
Positive = Annotated[float, Field(gt=0), _NOT_BOOL]
NonNegative = Annotated[float, Field(ge=0), _NOT_BOOL]
Fraction = Annotated[float, Field(ge=0, le=1), _NOT_BOOL]
Count = Annotated[int, Field(ge=1), _NOT_BOOL]
Seed = Annotated[int, Field(ge=0, lt=2**32), _NOT_BOOL]


def validate_arguments(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Check and convert the arguments of each call of `function`, which may be an `__init__`."""
    names = list(inspect.signature(function).parameters)
    return _translate_errors(pydantic.validate_call(config=_CONFIG)(function), names)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def validated_dataclass(cls: type[Result]) -> type[Result]:
    """Make `cls` a frozen dataclass that checks and converts its fields.

    A field whose type is another such dataclass also accepts a mapping. `__post_init__` can
    raise `ParameterError` or `InputError` for conditions that involve several fields.
    """
    validated: Any = pydantic.dataclasses.dataclass(cls, frozen=True, config=_CONFIG)
    initialize = _translate_errors(validated.__init__, list(validated.__dataclass_fields__))

    @wraps(initialize)
    def __init__(*args: Any, **kwargs: Any) -> None:
        try:
            initialize(*args, **kwargs)
        finally:
            # pydantic builds its validator at the first call, and reassigns __init__ as it does.
            validated.__init__ = __init__

    validated.__init__ = __init__
    return validated


def _translate_errors(function: Callable[..., Result], names: Sequence[str]) -> Any:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        try:
            return function(*args, **kwargs)
        except ValidationError as error:
            raise convert_validation_error(error, names) from None

    return call


def convert_validation_error(error: ValidationError, names: Sequence[str] = ()) -> InputError:
    """Return the first violation in `error`. `names` are the parameters in positional order."""
    detail = error.errors()[0]
    location = list(detail["loc"])
    if location and isinstance(location[0], int) and location[0] < len(names):
        location[0] = names[location[0]]
    parts = [
        part
        for part in location
        if isinstance(part, str) and part.isidentifier() and part not in _UNION_MEMBERS
    ]
    key, cause = ".".join(parts), detail.get("ctx", {}).get("error")
    if isinstance(cause, ParameterError):
        return cause.add_prefix(key)
    if isinstance(cause, InputError):
        return cause
    if detail["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
        return UnknownKeyError(key)
    if detail["type"].startswith("missing"):
        return ParameterError(key, " is required. Give it a value.")
    reason = detail["msg"].removeprefix("Value error, ").replace("Input should", "It must")
    for pattern, replacement in _REWORDINGS.items():
        reason = re.sub(pattern, replacement, reason)
    return ParameterError.from_value(key, detail["input"], f"{reason}.")
