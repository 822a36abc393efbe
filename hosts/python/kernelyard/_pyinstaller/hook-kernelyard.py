"""What a frozen program needs and PyInstaller cannot see, as it is all found at run time."""

from importlib import metadata
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata, get_package_paths

_package = Path(get_package_paths("kernelyard")[1])
_entries = metadata.entry_points(group="kernelyard.plugins")

# The core looks for its plugins, and for the program that verifies others', in a folder beside it.
binaries = [(str(_package / "lib/libkernelyard.so"), "kernelyard/lib")]
binaries += [(str(file), "kernelyard/lib/kernelyard") for file in _package.glob("lib/kernelyard/*")]
hiddenimports = ["kernelyard._conversions", "kernelyard.torch._backend"]
datas = copy_metadata("kernelyard")

for _entry in _entries:
    _file = Path(get_package_paths(_entry.value)[1], f"{_entry.name}.so")
    if _file.exists() and _entry.dist is not None:
        binaries.append((str(_file), _entry.value.replace(".", "/")))
        hiddenimports.append(_entry.value)
        datas += copy_metadata(_entry.dist.name)
