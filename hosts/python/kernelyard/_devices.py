"""Devices, and arrays in their memory."""

from __future__ import annotations

import dataclasses
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import _native, _streams
from ._arrays import numpy_type
from ._native import Stream
from ._types import ArrayLike, OutT

_DLPACK_HOST = (1, 0)
_DLPACK_CUDA = 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class Device:
    """An entry of ``ky.devices()``. It can stand for its name.

    Attributes:
        name: Like "vulkan:0".
        plugin: The one that drives it.
        model: As its maker calls it.
        version: Of its driver.
        memory_bytes: All that it has.
        software: Whether it runs on the CPU, so that its times are no GPU's.
        note: The promises that it cannot keep, or "".
    """

    name: str
    plugin: str
    model: str
    version: str
    memory_bytes: int
    software: bool
    note: str

    def __str__(self) -> str:
        """Return the name, like "vulkan:0"."""
        return self.name


class DeviceArray(_native.DeviceArray):
    """An array in a device's memory, from ``to_device`` or an operation on such arrays.

    Indexing with integers and slices, and transposing, give views. It has no arithmetic.
    """

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        dtype: np.dtype[Any] = np.dtype(numpy_type(self._type_name))
        return dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> DeviceArray:
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> DeviceArray:
        """A view with the last two axes exchanged."""
        layout = self._layout()
        return self._follow(layout, layout.swapaxes(-1, -2))

    def transpose(self, *axes: Any) -> DeviceArray:
        """Return a view with the axes in this order, as ``numpy.ndarray.transpose`` does."""
        layout = self._layout()
        return self._follow(layout, layout.transpose(*axes))

    def __getitem__(self, key: Any) -> DeviceArray:
        """Return the view that integers, slices, None and an ellipsis select."""
        parts = [_basic_index(part) for part in (key if isinstance(key, tuple) else (key,))]
        if ... not in parts:
            parts.append(...)  # or NumPy would read a single element
        layout = self._layout()
        return self._follow(layout, layout[tuple(parts)])

    def __len__(self) -> int:
        """Return the length of the first axis."""
        return len(self._layout())

    def __bool__(self) -> bool:
        """Wait for the only element, and return its truth."""
        return bool(self.numpy())

    def numpy(self) -> np.ndarray[Any, Any]:
        """Wait for the calls that write this array, raise their error if any, and return a copy."""
        return copy(np.empty_like(self._layout(), self.dtype), self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """Return ``numpy()``, for ``numpy.asarray``."""
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot reach NumPy without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Export through DLPack. Unless ``stream`` is -1, first wait for all work on the array."""
        stays = dl_device is None or tuple(dl_device) == self.__dlpack_device__()
        if not stays and (copy is False or tuple(dl_device or ()) != _DLPACK_HOST):
            raise BufferError(f"an array on {self.device} can leave only as a copy, for the host")
        array = self if stays and not copy else to_device(self, self.device if stays else "cpu")
        consumer = None
        if stream != -1:
            _native.wait_for(array)
            device_type, device_id = array.__dlpack_device__()
            if device_type == _DLPACK_CUDA:
                consumer = _streams.of_consumer(device_id, stream or 0)
        versioned = max_version is not None and max_version[0] >= 1
        return array._export(consumer, versioned, array is not self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy by way of the host. NumPy has no bfloat16, so that goes as its bits."""
        if self._type_name != "bfloat16":
            return to_device, (self.numpy(), self.device)
        bits = self[...]
        bits._reinterpret("float16")
        return to_device, (bits.numpy(), self.device), "bfloat16"

    def __setstate__(self, type_name: str) -> None:
        """Give unpickled bits their type."""
        self._reinterpret(type_name)

    def __repr__(self) -> str:
        """Describe the array, without waiting for its values."""
        return f"<DeviceArray {self.shape} of {self._type_name} on {self.device}>"

    def _layout(self) -> np.ndarray[Any, Any]:
        """Return bytes placed as our elements are, for NumPy to make views of. Never read them."""
        return as_strided(np.empty(1, np.uint8), self.shape, self._strides, writeable=False)

    def _follow(self, layout: np.ndarray[Any, Any], view: np.ndarray[Any, Any]) -> DeviceArray:
        offset = (view.ctypes.data - layout.ctypes.data + 2**63) % 2**64 - 2**63
        return self._view(view.shape, view.strides, offset if view.size else 0)


def _basic_index(part: Any) -> Any:
    if part is None or part is ... or isinstance(part, slice):
        return part
    if isinstance(part, (int, np.integer)) and not isinstance(part, bool):
        return operator.index(part)
    raise TypeError(
        f"a DeviceArray's index is a {type(part).__name__}; expected integers and slices, or use "
        "kernelyard.gather"
    )


def devices() -> list[Device]:
    """Start the driver of every allowed plugin, and list the devices other than the CPU.

    ``report()`` says why a driver did not start. A child forked afterwards can use no device.
    """
    import json  # here, to keep `import kernelyard` quick

    entries = json.loads(_native.list_devices())
    names = [field.name for field in dataclasses.fields(Device)]
    return [Device(**{name: entry[name] for name in names}) for entry in entries]


def to_device(
    array: ArrayLike, device: str | Device, *, stream: Stream | None = None
) -> DeviceArray:
    """Return a copy of an array on a device, like "vulkan", "cuda:1" or "cpu".

    The copy is dense, with its axes in the same order in memory, so NHWC images stay NHWC.
    """
    return _native.to_device(array, device, stream)


def copy(out: OutT, array: ArrayLike, *, stream: Stream | None = None) -> OutT:
    """Copy an array into ``out``, of the same shape and type, wherever they are. Return ``out``."""
    _native.copy(out, array, stream)
    return out
