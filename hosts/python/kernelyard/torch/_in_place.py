"""The mutating scatter under autograd, transforms and tracers.

Tracers get the functional operator and a copy. Left to itself, Inductor would run a mutating one
on memory that the program's clones share. The kernelyard backend removes the copy where it can.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from . import _autograd, _ops, _scatter_grad
from ._ops import Scatter


def _by_copy(target: Tensor, *rest: Any) -> None:
    keeps_old_values = Scatter(target, *rest).reduce in _scatter_grad.NONLINEAR
    target.copy_(_ops.scatter(target.clone() if keeps_old_values else target, *rest))


class _ScatterInPlace(torch.autograd.Function):
    """Carries the gradients of a linear reduction through the mutating operator."""

    @staticmethod
    def forward(ctx: Any, target: Tensor, *rest: Any) -> Tensor:
        _ops.scatter_(target, *rest)
        ctx.mark_dirty(target)
        _autograd.save(ctx, _scatter_grad.DERIVATIVES, (target, *rest), target)
        return target

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return _autograd.gradients(ctx, _scatter_grad.DERIVATIVES, *grads)


def _may_skip_copy(call: Scatter) -> bool:
    """Rule out, too, what autograd might refuse to have written, since it would refuse too late."""
    target = call.target
    return not (
        _ops.is_traced(target)
        or _autograd.is_transformed()
        or call.reduce in _scatter_grad.NONLINEAR
        or target._base is not None
        or (target.is_leaf and target.requires_grad)
    )


def _with_autograd(keys: Any, *arguments: Any) -> None:
    if _autograd.is_inert(*arguments):
        _autograd.below(_ops.scatter_, keys, *arguments)
    elif _may_skip_copy(Scatter(*arguments)):
        _ScatterInPlace.apply(*arguments)  # type: ignore[no-untyped-call]
    else:
        _by_copy(*arguments)


_ops.library.impl(_ops.scatter_, _with_autograd, "Autograd", with_keyset=True)
for _key in ("Functionalize", "FuncTorchBatched"):
    _ops.library.impl(_ops.scatter_, _by_copy, _key)
