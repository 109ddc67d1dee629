"""Checks of which releases and modules are installed, made without importing them."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from types import ModuleType

_NEWEST = "9999"


@cache
def version_of(distribution: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@cache
def is_release(requirement: str) -> bool:
    """Whether what is installed meets a requirement such as "crewai>=1.10".

    A library without metadata, such as a copy in the app's folder, is taken for the newest.
    """
    from packaging.requirements import Requirement

    wanted = Requirement(requirement)
    return wanted.specifier.contains(version_of(wanted.name) or _NEWEST, prereleases=True)


def lacks_module(top: ModuleType, name: str) -> bool:
    """Whether the package that would hold this module is there, and has no such file.

    Part of a namespace, such as `langgraph.pregel`, may simply not be installed.
    """
    return _lacks_module(tuple(getattr(top, "__path__", ())), name)


@cache
def _lacks_module(roots: tuple[str, ...], name: str) -> bool:
    parts = name.split(".")[1:]
    for root in roots:
        folders = (Path(root, *parts[:depth]) for depth in range(len(parts)))
        if any((folder / "__init__.py").is_file() for folder in folders):
            module = Path(root, *parts)
            return not (module.is_dir() or module.with_suffix(".py").is_file())
    return False
