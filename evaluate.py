"""The same as `closures evaluate`."""

from closures.cli.hydra_app import launch

if __name__ == "__main__":
    launch("evaluate")
