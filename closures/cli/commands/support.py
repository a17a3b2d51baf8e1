"""Ask each feature package whether a run supports its experiments, without importing torch."""

from fnmatch import fnmatchcase
from types import ModuleType

from closures.cli.config_files import CONF
from closures.discovery.two_fluid import support as two_fluid
from closures.discovery.weak_form import support as weak_form
from closures.errors import InputError
from closures.io.run import Run
from closures.io.support import Support
from closures.training import support as training

# The first pattern that matches the name of an experiment selects its feature.
_FEATURES = {"two_fluid*": two_fluid, "wsindy*": weak_form, "*": training}


def list_experiments() -> dict[str, ModuleType]:
    """Return the support module of the feature of each experiment in conf/experiment/."""
    names = sorted(path.stem for path in (CONF / "experiment").glob("*.yaml"))
    return {
        name: next(module for pattern, module in _FEATURES.items() if fnmatchcase(name, pattern))
        for name in names
    }


def check_experiments(run: Run) -> dict[str, Support]:
    return {name: _check_experiment(run, name, x) for name, x in list_experiments().items()}


def _check_experiment(run: Run, name: str, feature: ModuleType) -> Support:
    try:
        return feature.check_support(run, name)
    except InputError as error:
        reason = str(error).replace(f"{run.source}:", "").replace(run.source, "It")
        return Support("no", reason.strip())
