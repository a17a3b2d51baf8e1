"""Build a closure from its registered name."""

from importlib import import_module

from closures.errors import InputError
from closures.models.base import REGISTRY, BaseClosure, ClosureSpec

_BUILT_IN_MODULES = (
    "analytic",
    "invariant",
    "mlp",
    "nonlocal_network",
    "polynomial",
    "rational",
    "unet",
)


def build_closure(spec: ClosureSpec) -> BaseClosure:
    """Return an untrained closure. A user's class must already have been imported."""
    for module in _BUILT_IN_MODULES:
        import_module(f"closures.models.{module}")
    if spec["name"] not in REGISTRY:
        raise InputError(
            f"The closure {spec['name']!r} is not registered. Import the module that defines it "
            f"first, or pass plugins=FILE.py. Registered closures: {', '.join(REGISTRY)}."
        )
    return REGISTRY[spec["name"]](**spec.get("settings", {}))
