"""The operators under ``torch.autocast``.

As PyTorch's own do, a product runs in the narrow type, and the rest in the widest of their values'.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _ops

_Rule = Callable[[str, Sequence[Tensor]], torch.dtype]
_CAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def _narrow(device: str, _: Sequence[Tensor]) -> torch.dtype:
    return torch.get_autocast_dtype(device)


def _widest(_: str, values: Sequence[Tensor]) -> torch.dtype:
    return functools.reduce(torch.promote_types, (value.dtype for value in values))


def _that_of_the_target(_: str, values: Sequence[Tensor]) -> torch.dtype:
    return values[0].dtype


def _is_cast(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in _CAST_TYPES


def _register(op: Any, rule: _Rule, device: str) -> None:
    key = f"Autocast{device.upper()}"
    keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))

    def kernel(*arguments: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(keys):
            if not _is_cast(arguments[0]):
                return op(*arguments)
            dtype = rule(device, list(filter(_is_cast, arguments)))
            return op(*(x.to(dtype) if _is_cast(x) else x for x in arguments))

    _ops.library.impl(op, kernel, key)


for _device in ("cpu", "cuda"):
    _register(_ops.matmul, _narrow, _device)
    _register(_ops.scatter_, _that_of_the_target, _device)
    for _op in (_ops.scatter, _ops.scatter_arg, _ops.gather_dot):
        _register(_op, _widest, _device)
