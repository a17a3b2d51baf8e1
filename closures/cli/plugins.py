"""Import the user's own modules, and find the source files that they consist of."""

import ast
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from closures.errors import InputError
from closures.runtime.hashing import compute_digest

# Python imports a module once, so a later edit does not reach this process.
_imported_digests: dict[Path, str] = {}


def load_plugins(files: Iterable[str] | str) -> list[Path]:
    """Import `files`, so that `_target_: mine.Closure` finds mine.py.

    Returns:
        Their paths, and those of the modules beside them that they import.
    """
    sources: dict[Path, None] = {}
    for name in [files] if isinstance(files, str) else files:
        path = Path(name).expanduser().resolve()
        if path.suffix != ".py" or not path.is_file():
            raise InputError(f"plugins: {name} is not a Python file. Give its path from here.")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        if Path(import_module(path.stem).__file__ or "").resolve() != path:
            raise InputError(f"plugins: another module is named {path.stem}. Rename {name}.")
        _collect_sources(path.stem, path.parent, sources)
    for path in sources:
        digest = compute_digest(path.read_bytes())
        if _imported_digests.setdefault(path, digest) != digest:
            raise InputError(f"plugins: {path} has changed since it was imported. Restart Python.")
    return list(sources)


def find_target_sources(targets: Iterable[str]) -> list[Path]:
    """Return the source files of those `_target_` names that belong to no installed package."""
    sources: dict[Path, None] = {}
    roots = [Path(entry).absolute() for entry in sys.path]
    installed = (sys.prefix, sys.base_prefix)
    for root in roots:
        if not (any(map(root.is_relative_to, installed)) or root.name.endswith("-packages")):
            for target in targets:
                _collect_sources(target, root, sources)
    return list(sources)


def _collect_sources(name: str, root: Path, sources: dict[Path, None]) -> None:
    """Add the files below `root` that importing the dotted `name` runs, recursively."""
    parts = [part for part in name.split(".") if part]
    if parts[:1] == ["closures"]:
        return
    for length in range(1, len(parts) + 1):
        stem = root.joinpath(*parts[:length])
        for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if file not in sources and file.is_file():
                sources[file] = None
                for imported in _list_imports(file, file.relative_to(root).parent.parts):
                    _collect_sources(imported, root, sources)


def _list_imports(file: Path, package: tuple[str, ...]) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            names += [".".join([*base, node.module or "", alias.name]) for alias in node.names]
    return names
