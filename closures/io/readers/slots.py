"""Name the scalar inputs of a PIC run (slots), and map the user's `names` option onto them.

A slot is a stem followed by indices from 1, such as `charge`, `b3` or `T12`.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import product

from closures.errors import InputError

_STEMS = {"E": "e", "B": "b", "u": "ufl", "q": "heat"}


def list_vector_slots(stem: str) -> tuple[str, ...]:
    return tuple(f"{stem}{i}" for i in "123")


def list_symmetric_slots(stem: str) -> tuple[str, ...]:
    return tuple(f"{stem}{ij}" for ij in ("11", "22", "33", "12", "13", "23"))


def list_tensor_slots(stem: str) -> tuple[str, ...]:
    return tuple(f"{stem}{i}{j}" for i in "123" for j in "123")


def split_slot(slot: str) -> tuple[str, tuple[int, ...]]:
    """Return the stem and the zero-based indices, as in ("P", (0, 1)) for P12."""
    stem = slot.rstrip("123")
    return stem, tuple(int(digit) - 1 for digit in slot[len(stem) :])


def join_slot(stem: str, indices: tuple[int, ...]) -> str:
    return stem + "".join(str(index + 1) for index in indices)


def expand_template(template: str, rank: int, labels: str) -> Iterator[tuple[tuple[int, ...], str]]:
    """Yield the indices and name of each component. `labels` replace each % in `template`."""
    for indices in product(range(3), repeat=rank):
        letters = iter(labels[index] for index in indices)
        yield indices, re.sub("%", lambda _: next(letters, "%"), template)  # noqa: B023


def map_slots(
    names: Mapping[str, str], known: Collection[str], labels: str, exists: Callable[[str], bool]
) -> dict[str, str]:
    """Return the name in the files for each of the `known` slots that `names` maps.

    A key of `names` is a slot, with digits or letters for its indices, or the stem of a vector or
    tensor. The value for a stem has a % for each index, which `labels` replace. `exists` tells
    whether the files contain a name.
    """
    slots: dict[str, str] = {}
    for key, name in names.items():
        numbered = str(key).translate(str.maketrans("xyz", "123"))
        stem, indices = split_slot(re.sub(r"^v(\d)u", r"vu\1", numbered))
        stem, name = _STEMS.get(stem, stem), str(name)
        ranks = [len(split_slot(slot)[1]) for slot in known if split_slot(slot)[0] == stem]
        if join_slot(stem, indices) in known:
            slots[join_slot(stem, indices)] = name
        elif ranks and not indices:
            template = name if "%" in name else name + "%" * ranks[0]
            for index, component in expand_template(template, ranks[0], labels):
                is_required = index == tuple(sorted(index))  # The lower triangle is optional.
                if join_slot(stem, index) in known and (is_required or exists(component)):
                    slots.setdefault(join_slot(stem, index), component)
        else:
            stems = ", ".join(dict.fromkeys(split_slot(slot)[0] for slot in known))
            raise InputError(
                f"data.names.{key} is not known. Map any of {stems}, or one component, as in v1."
            )
    return slots
