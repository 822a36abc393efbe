"""Scatter, gather, GEMM, pointwise convolution and LSTM, each run by the fastest correct kernel.

Arrays of NumPy, PyTorch, JAX and any other library with DLPack or the buffer protocol are used
where they lie. ``invoke`` calls a plugin's operations too, and ``Operation`` defines new ones. For
gradients and ``torch.compile``, see ``kernelyard.torch``.
"""

import importlib as _importlib
from typing import TYPE_CHECKING

from . import _openmp

_openmp.load()  # before the core, which would otherwise bring its spare runtime

from . import _entry_points, _native, _threadpoolctl
from ._devices import Device, DeviceArray, copy, devices, to_device
from ._gemm import conv1x1, grouped_matmul, matmul, pack_matrix, pack_quantized
from ._lstm import LSTM
from ._native import Error, Event, PackedIndex, PackedMatrix, Stream, invoke
from ._options import options
from ._registry import install_prefix, load_plugin, operations, register_plugin, report
from ._report import Report
from ._scatter import gather, gather_dot, pack_index, scatter, scatter_add, scatter_softmax
from ._streams import synchronize

if TYPE_CHECKING:
    from ._operation import Operation
    from ._timeit import Timing, timeit

__version__: str = _native.version()

__all__ = [
    "LSTM",
    "Device",
    "DeviceArray",
    "Error",
    "Event",
    "Operation",
    "PackedIndex",
    "PackedMatrix",
    "Report",
    "Stream",
    "Timing",
    "conv1x1",
    "copy",
    "devices",
    "gather",
    "gather_dot",
    "grouped_matmul",
    "install_prefix",
    "invoke",
    "load_plugin",
    "matmul",
    "operations",
    "options",
    "pack_index",
    "pack_matrix",
    "pack_quantized",
    "register_plugin",
    "report",
    "scatter",
    "scatter_add",
    "scatter_softmax",
    "synchronize",
    "timeit",
    "to_device",
]

# Few programs use these, and they would add a third to the time of the import.
_LATE = {"Operation": "._operation", "Timing": "._timeit", "timeit": "._timeit"}


def _publish(name: str, value: object) -> None:
    """Pickles record an object's module, and must outlast any rearranging of the private ones."""
    value.__module__ = __name__
    globals()[name] = value


for _name in set(__all__) - set(_LATE):
    _publish(_name, globals()[_name])

if not TYPE_CHECKING:  # which would then accept any name

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _importlib.import_module(_LATE[name], __name__)
        for own in _LATE.keys() & vars(module).keys():
            _publish(own, vars(module)[own])
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LATE})


del TYPE_CHECKING
_threadpoolctl.register()
_entry_points.load_plugins()
