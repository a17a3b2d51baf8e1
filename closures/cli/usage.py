"""A verb's --help. Hydra's own takes half a second more, and lists groups that the verb lacks."""

import textwrap
from string import Template

from omegaconf import OmegaConf

from closures.cli.config_files import compose_config, list_choices, split_config_directory


def format_usage(verb: str, arguments: list[str]) -> str:
    """Return the verb's `hydra.help.template`, with its config groups and keys filled in."""
    config, (directories, _) = compose_config(verb, arguments), split_config_directory(arguments)
    groups = [
        textwrap.fill(f"{group}: {', '.join(choices)}", width=100, subsequent_indent="    ")
        for group in config.hydra.runtime.choices
        if "/" not in group and (choices := list_choices(group, directories))
    ]
    keys = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return Template(config.hydra.help.template).safe_substitute(
        APP_CONFIG_GROUPS="\n".join(groups) + "\n", CONFIG=OmegaConf.to_yaml(keys)
    )
