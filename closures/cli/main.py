"""The `closures` command: dispatch to a verb."""

import sys

# Verb NAME is conf/NAME.yaml and `run(config)` in closures.cli.commands.NAME.
VERBS = {
    "train": "fit a closure or discover equations",
    "evaluate": "score a checkpoint on held-out times or on another run",
    "compare": "summarise a sweep in a table and one page",
    "export": "write a closure as ONNX, torch, C, Fortran, LaTeX or SymPy",
    "rollout": "run a closure in a fluid solver and compare it with the PIC run",
    "map": "map the recovery of MHD equations over initial conditions",
    "simulate": "run a built-in PIC or MHD problem",
    "inspect": "show what a run holds and which experiments it supports",
    "convert": "write a run as a store, optionally cropped or averaged",
}


def format_usage() -> str:
    verbs = "\n".join(f"  {verb:<10}{summary}" for verb, summary in VERBS.items())
    return f"usage: closures VERB [key=value ...]\n\n{verbs}\n\nFor its keys: closures VERB --help"


def main() -> None:
    verb, *arguments = sys.argv[1:] or ["--help"]
    if verb in ("-h", "--help"):
        print(format_usage())
        return
    if verb == "--version":
        from importlib.metadata import version

        print(f"closures {version('closures')}")
        return
    if verb not in VERBS:
        sys.exit(f"error: {verb!r} is not a verb.\n\n{format_usage()}")
    from closures.cli.hydra_app import launch

    launch(verb, arguments)
