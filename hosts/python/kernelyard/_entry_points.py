"""Plugins that other packages ship, through the entry-point group ``kernelyard.plugins``.

The entry ``NAME = "PACKAGE"`` stands for the file ``NAME.so`` in that package's folder. The package
is not imported, so it may import kernelyard itself.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from ._native import Error
from ._registry import load_plugin

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_GROUP = "kernelyard.plugins"


def load_plugins() -> None:
    """Load each one. One that is rejected, or unavailable on this CPU, is in the report."""
    for file in plugin_files():
        # A bad environment variable raises again at the first call.
        with contextlib.suppress(Error, ValueError):
            load_plugin(file)


@functools.cache
def plugin_files() -> dict[Path, EntryPoint]:
    """Find each entry's file, and warn of each entry that has none."""
    if not any(map(_mentions_the_group, sys.path)):
        return {}
    from importlib import metadata

    files = {}
    for entry in metadata.entry_points(group=_GROUP):
        try:
            files[_file_in(entry.value, f"{entry.name}.so")] = entry
        except Exception as error:  # finding a subpackage runs its parent, which may raise anything
            warnings.warn(f"the {_GROUP} entry {entry.name} is ignored: {error}", stacklevel=2)
    return files


def _file_in(package: str, name: str) -> Path:
    from importlib.util import find_spec

    spec = find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or ():
        if Path(folder, name).exists():
            return Path(folder, name).absolute()
    raise FileNotFoundError(f"there is no package {package!r} with a file {name}")


def _mentions_the_group(folder: str) -> bool:
    """Tell cheaply, since importlib.metadata takes longer to import than all of kernelyard."""
    try:
        names = [name for name in os.listdir(folder or ".") if name.endswith("-info")]
    except OSError:
        return False
    for name in names:
        path = os.path.join(folder, name, "entry_points.txt")
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if _GROUP.encode() in file.read():
                return True
    return False
