"""Defines operators in ``torch.ops.kernelyard``, and first scatter's, on which the others build.

Each other operation has one module, with its operator, its function and all its rules.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _native
from . import _packed

library = torch.library.Library("kernelyard", "DEF")

# register_fake asks which module has this file. Left to find out, inspect would resolve the path of
# every module that is loaded, which takes as long as the rest of our import.
inspect.modulesbyfile[os.path.abspath(__file__)] = __name__


class Scatter(NamedTuple):
    """The arguments of the scatter operators, in order."""

    target: Tensor
    indices: Tensor
    src: Tensor
    src_index: Tensor | None = None
    weight: Tensor | None = None
    axis: int = 0
    reduce: str = "add"
    include_self: bool = True
    out_of_range: str = "error"
    unique: bool = False
    sorted: bool = False


SCATTER_ARGUMENTS = (
    "Tensor index, Tensor src, Tensor? src_index, Tensor? weight, int axis, str reduce, "
    "bool include_self, str out_of_range, bool unique, bool sorted"
)


def define(schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Register an operator, and return its one overload."""
    name = library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    for device in ("CPU", "CUDA"):
        library.impl(name, kernel, device)
    torch.library.register_fake(f"kernelyard::{name}", fake, lib=library)
    return getattr(torch.ops.kernelyard, name).default


def is_traced(tensor: Tensor) -> bool:
    """Tell whether this may be a tracer's stand-in for a tensor."""
    return (
        torch.compiler.is_compiling()
        or type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    )


def constant(like: Tensor, shape: Any, value: int = 0, dtype: torch.dtype | None = None) -> Tensor:
    """Return a tensor of one value that takes no memory, as a functional scatter's target."""
    return like.new_full((), value, dtype=dtype).expand(shape)


def gathered_shape(like: Tensor, index: Tensor, axis: int) -> list[int]:
    """Return the shape of a gather from ``like``, which is that of a scatter's updates into it."""
    if index.dim() != 1:
        return list(index.shape)
    if not -like.dim() <= axis < like.dim():
        raise ValueError(f"axis is {axis}; expected an axis of a {like.dim()}-D tensor")
    shape = list(like.shape)
    shape[axis] = index.shape[0]
    return shape


def run_scatter(
    target: Tensor,
    index: Tensor,
    src: Tensor,
    src_index: Tensor | None,
    weight: Tensor | None,
    axis: int,
    reduce: str,
    include_self: bool,
    out_of_range: str,
    unique: bool,
    sorted: bool,
    arg: Tensor | None = None,
) -> None:
    """Scatter in place, through the packed form of the index if it has one."""
    found = None
    if -target.dim() <= axis < target.dim():
        found = _packed.find(index, src_index, weight, target.shape[axis], out_of_range)
    packed, weight = found or (None, weight)
    _native.scatter(
        target, index if packed is None else packed, src, axis, reduce, include_self, out_of_range,
        unique, sorted, src_index if packed is None else None, weight, arg, None,
    )  # fmt: skip


def _scatter(target: Tensor, *arguments: Any) -> Tensor:
    result = target.clone(memory_format=torch.contiguous_format)
    run_scatter(result, *arguments)
    return result


def _scatter_arg(*arguments: Any) -> tuple[Tensor, Tensor]:
    winners = arguments[-1].clone(memory_format=torch.contiguous_format)
    return _scatter(*arguments[:-1], winners), winners


scatter_ = define(
    f"scatter_(Tensor(a!) target, {SCATTER_ARGUMENTS}) -> ()", run_scatter, lambda *_: None
)
scatter = define(
    f"scatter(Tensor target, {SCATTER_ARGUMENTS}) -> Tensor",
    _scatter,
    lambda target, *_: target.new_empty(target.shape),
)
scatter_arg = define(
    f"scatter_arg(Tensor target, {SCATTER_ARGUMENTS}, Tensor arg) -> (Tensor, Tensor)",
    _scatter_arg,
    lambda target, *rest: (target.new_empty(target.shape), rest[-1].new_empty(rest[-1].shape)),
)
