import math
import pickle

import pytest

from closures.errors import ParameterError
from closures.runtime.validation import Count, Positive, validate_arguments, validated_dataclass


@validated_dataclass
class Window:
    width: Positive = 1.0


@validated_dataclass
class Sampler:
    count: Count = 1
    window: Window | None = None
    redraw: bool = True


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count=0 is not valid"),
        ({"count": True}, "count=True is not valid"),
        ({"count": 1.5}, "count=1.5 is not valid"),
        ({"window": {"width": math.nan}}, "window.width=nan is not valid"),
        ({"window": {"widht": 2}}, "window.widht is not a known key"),
        ({"redraw": "perhaps"}, "redraw=perhaps is not valid"),
    ],
)
def test_every_construction_names_the_invalid_key(arguments, message):
    for _ in range(2):
        with pytest.raises(ParameterError, match=f"^{message}") as caught:
            Sampler(**arguments)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_values_are_converted():
    assert Sampler(2.0, {"width": "1e-3"}, "no") == Sampler(2, Window(0.001), False)


def test_positional_arguments_are_named():
    @validate_arguments
    def repeat(text: str, count: Count):
        return text * count

    with pytest.raises(ParameterError, match=r"^count=-1 is not valid"):
        repeat("a", -1)
