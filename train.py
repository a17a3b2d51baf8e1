"""The same as `closures train`."""

from closures.cli.hydra_app import launch

if __name__ == "__main__":
    launch("train")
