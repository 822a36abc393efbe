"""What a frozen program needs and PyInstaller cannot see, as it is all found at run time."""

from PyInstaller.utils.hooks import copy_metadata

from kernelyard import _entry_points, install_prefix

_package = install_prefix()

# The core looks for its plugins, and for the program that verifies others', in a folder beside it.
binaries = [(str(_package / "lib/libkernelyard.so"), "kernelyard/lib")]
binaries += [(str(file), "kernelyard/lib/kernelyard") for file in _package.glob("lib/kernelyard/*")]
hiddenimports = ["kernelyard._conversions", "kernelyard.torch._backend"]
datas = copy_metadata("kernelyard")

for _file, _entry in _entry_points.plugin_files().items():
    binaries.append((str(_file), _entry.value.replace(".", "/")))
    hiddenimports.append(_entry.value)
    datas += copy_metadata(_entry.dist.name) if _entry.dist else []
