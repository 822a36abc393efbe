"""Stand-ins for CUDA libraries, over the emulated runtime of tests/cuda.

That runs a stream's work only when something waits for it, and fills new memory with poison. So a
call on the wrong stream, or one that misses a dependency, reads poison or old values.
"""

import contextlib
import ctypes
import functools
import math
import types
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import torch

from conftest import BUILD

CUDA = 2  # DLPack's number
_TO_DEVICE, _TO_HOST, _WITHIN = 1, 2, 3

_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


@functools.cache
def _runtime():
    return ctypes.CDLL(BUILD / "tests/libky_cuda_emulator.so")


def cuda(function, *arguments):
    assert getattr(_runtime(), f"emulated_cuda{function}")(*arguments) == 0, function


def _made_by(function, *arguments):
    handle = c_void_p()
    cuda(function, byref(handle), *arguments)
    return handle


def _move_to_cuda(tensor_address, device_type=CUDA):
    c_int.from_address(tensor_address + 8).value = device_type


def _as_cuda_capsule(capsule, versioned, device_type=CUDA):
    name, offset = (b"dltensor_versioned", 32) if versioned else (b"dltensor", 0)
    _move_to_cuda(_capsule_pointer(capsule, name) + offset, device_type)
    return capsule


class Library:
    """Has a current stream, on which it fills and reads its arrays. It never frees them."""

    def __init__(self):
        self.stream = c_void_p()

    def use_new_stream(self):
        self.stream = _made_by("StreamCreateWithFlags", 1)

    def record(self):
        event = _made_by("EventCreateWithFlags", 0)
        cuda("EventRecord", event, self.stream)
        return event

    def handle(self):
        return self.stream.value or 0

    def empty(self, shape, dtype):
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = (ctypes.c_char * size).from_address(_made_by("Malloc", c_size_t(size)).value)
        return self.wrap(np.frombuffer(memory, dtype).reshape(shape))

    def array(self, values, dtype="f4"):
        values = np.array(values, dtype)
        return self.put(self.empty(values.shape, dtype), values)

    def put(self, array, values):
        self._copy(array.card, np.array(values, array.card.dtype), _TO_DEVICE)
        return array

    def clone_exported(self, capsule, shape):
        """Queue a copy of the dense float32 array in an unversioned capsule."""
        address = c_void_p.from_address(_capsule_pointer(capsule, b"dltensor"))
        clone = self.empty(shape, "f4")
        size = c_size_t(clone.card.nbytes)
        cuda("MemcpyAsync", c_void_p(clone.card.ctypes.data), address, size, _WITHIN, self.stream)
        return clone

    def get(self, array):
        values = np.empty_like(array.card)
        self._copy(values, array.card, _TO_HOST)
        return values.tolist()

    @contextlib.contextmanager
    def capture(self):
        """Yield a function that replays what the block gave the current stream."""
        graph = c_void_p()
        cuda("StreamBeginCapture", self.stream, 0)
        try:
            yield lambda: cuda("GraphLaunch", _made_by("GraphInstantiate", graph), self.stream)
        finally:
            cuda("StreamEndCapture", self.stream, byref(graph))

    def _copy(self, to, source, kind):
        addresses = c_void_p(to.ctypes.data), c_void_p(source.ctypes.data)
        cuda("MemcpyAsync", *addresses, c_size_t(to.nbytes), kind, self.stream)

    def _exchange_api(self, export_borrowed):
        """Return a capsule with DLPack 1.3's table of functions."""

        @ctypes.PYFUNCTYPE(c_int, c_int, c_int, ctypes.POINTER(c_void_p))
        def current_stream(device_type, device_id, out):
            out[0] = self.stream
            return int((device_type, device_id) != (CUDA, 0))

        self._functions = None, None, None, None, export_borrowed, current_stream
        addresses = (ctypes.cast(function, c_void_p) for function in self._functions)
        self._table = (c_void_p * 7)(3 << 32 | 1, *addresses)
        return _new_capsule(self._table, b"dlpack_exchange_api", None)


class Array:
    """Offers only `__dlpack__`. `card` is a NumPy view of its memory, as the card has it now."""

    device_type = CUDA

    def __init__(self, card):
        self.card, self.dtype, self.streams_asked = card, card.dtype, []

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams_asked.append(stream)
        capsule = self.card.__dlpack__(max_version=max_version)
        return _as_cuda_capsule(capsule, max_version is not None, self.device_type)

    def __dlpack_device__(self):
        return self.device_type, 0


class Unknown(Library):
    """Works on the legacy default stream, and has no way to say so."""

    wrap = Array


class Cupy(Library):
    """Its `module` goes into sys.modules. An old one predates DLPack 1.0."""

    def __init__(self, is_old):
        super().__init__()

        class NdArray(Array):
            device = contextlib.nullcontext()
            device_type = 13 if is_old else CUDA  # managed memory has a number of its own
            if is_old:

                def __dlpack__(self, stream=None):
                    return super().__dlpack__(stream=stream)

        def get_current_stream(device_id):
            return types.SimpleNamespace(ptr=self.handle())

        self.wrap = NdArray
        self.module = types.SimpleNamespace(
            ndarray=NdArray,
            empty=self.empty,
            cuda=types.SimpleNamespace(get_current_stream=get_current_stream),
        )


class Torch(Library):
    """Real tensors over the card's memory, whose exports say that they are on it."""

    def __init__(self, has_exchange_api):
        super().__init__()
        table = _capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api")
        export_type = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_void_p)
        real_export = export_type((c_void_p * 7).from_address(table)[5])

        def export(tensor, out):
            status = real_export(tensor, out)
            _move_to_cuda(out)
            return status

        api = self._exchange_api(export_borrowed=export_type(export))

        class Tensor(torch.Tensor):
            __torch_function__ = torch._C._disabled_torch_function_impl
            __dlpack_c_exchange_api__ = api if has_exchange_api else None

            def new_empty(tensor, shape):
                return self.empty(shape, tensor.card.dtype)

        self._type = Tensor

    def wrap(self, card):
        tensor = torch.from_numpy(card).as_subclass(self._type)
        tensor.card = card
        return tensor

    def to_dlpack(self, tensor):
        return _as_cuda_capsule(torch._C._to_dlpack(tensor), versioned=False)

    def current_stream(self, device):
        return types.SimpleNamespace(cuda_stream=self.handle())
