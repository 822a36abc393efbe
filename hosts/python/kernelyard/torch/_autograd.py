"""Gives an operator its derivatives: in reverse and forward mode, and under ``torch.func``.

``torch.library.register_autograd`` knows reverse mode alone, and drops tangents without a word.
Dynamo cannot trace an ``autograd.Function`` that has a ``jvp``. So the function here is the
operator's Autograd kernel, which each transform runs at its own level, as it does ATen's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from . import _ops

Maybe = Tensor | None
_has_transform = torch._C._are_functorch_transforms_active


class Derivatives(NamedTuple):
    """An operator's formulas, for its first result. Any other result holds integers.

    Attributes:
        keep: From the arguments and the result, the arguments again with None for each tensor
            that ``backward`` won't read, and then the result or None.
        backward: From those, their shapes, which gradients are wanted, and the result's gradient,
            the gradients of the leading arguments.
        forward: From the arguments, their tangents and the result, the result's tangent.
    """

    keep: Callable[[Sequence[Any], Tensor], Sequence[Any]]
    backward: Callable[[Sequence[Any], Sequence[Any], Sequence[bool], Tensor], Sequence[Maybe]]
    forward: Callable[[Sequence[Any], Sequence[Maybe], Tensor], Tensor]


def carries_gradients(*operands: object) -> bool:
    """Tell whether autograd would record an operation on these."""
    return torch.is_grad_enabled() and any(
        isinstance(operand, Tensor) and operand.requires_grad for operand in operands
    )


def is_transformed() -> bool:
    """Tell whether forward mode or one of ``torch.func``'s transforms is under way."""
    return forward_ad._current_level >= 0 or _has_transform()


def is_differentiating_again() -> bool:
    """Tell, inside a formula, whether its own derivative may be taken."""
    return torch.is_grad_enabled() or is_transformed()


def is_inert(*operands: Any) -> bool:
    """Tell whether nothing differentiates or traces a call on these, the first a tensor."""
    return not (_ops.is_traced(operands[0]) or is_transformed() or carries_gradients(*operands))


def below(op: Any, keys: Any, *arguments: Any) -> Any:
    """Pass a call on from its Autograd kernel."""
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


def save(ctx: Any, derivatives: Derivatives, arguments: Sequence[Any], result: Tensor) -> None:
    """Keep on ``ctx`` what ``gradients`` needs."""
    kept = derivatives.keep(arguments, result)
    ctx.set_materialize_grads(False)
    ctx.shapes = [x.shape if isinstance(x, Tensor) else None for x in arguments]
    ctx.settings = [None if isinstance(x, Tensor) else x for x in kept]
    ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in kept))


def gradients(ctx: Any, derivatives: Derivatives, grad: Maybe) -> tuple[Maybe, ...]:
    """Return one gradient, or None, for each input of the function."""
    wanted = ctx.needs_input_grad
    found: Sequence[Maybe] = ()
    if grad is not None:
        found = derivatives.backward(_merge(ctx, ctx.saved_tensors), ctx.shapes, wanted, grad)
    return *found, *[None] * (len(wanted) - len(found))


def _merge(ctx: Any, tensors: Sequence[Maybe]) -> list[Any]:
    return [value if x is None else x for x, value in zip(tensors, ctx.settings, strict=True)]


def register(op: Any, derivatives: Derivatives) -> None:
    """Make the formulas the operator's."""

    def forward(ctx: Any, *inputs: Any) -> Any:
        *arguments, (keys, records, has_tangents) = inputs
        if _has_transform():  # `apply` turned both modes off, but the outer levels need them
            with torch.set_grad_enabled(records), forward_ad._set_fwd_grad_enabled(has_tangents):
                results = below(op, keys, *arguments)
        else:
            results = below(op, keys, *arguments)
        result, *integers = results if isinstance(results, tuple) else (results,)
        ctx.mark_non_differentiable(*integers)
        ctx.other_tangents = [None] * len(integers)
        save(ctx, derivatives, arguments, result)
        ctx.save_for_forward(*(x if isinstance(x, Tensor) else None for x in arguments), result)
        return results

    def jvp(ctx: Any, *tangents: Maybe) -> Any:
        # With forward mode on, outer levels see the formula. This level's tangents stay out of it.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [x if x is None else torch._unpack_dual(x, 0)[0] for x in ctx.saved_tensors]
            *arguments, result = _merge(ctx, primals)
            return derivatives.forward(arguments, tangents, result), *ctx.other_tangents

    def backward(ctx: Any, grad: Maybe, *_: Any) -> Any:
        return gradients(ctx, derivatives, grad)

    function: Any = type(
        op._opname.title().replace("_", ""),
        (torch.autograd.function._SingleLevelFunction,),
        {method.__name__: staticmethod(method) for method in (forward, jvp, backward)},
    )

    def kernel(keys: Any, *arguments: Any) -> Any:
        if is_inert(*arguments):
            return below(op, keys, *arguments)
        modes = keys, torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
        if not _has_transform():
            return function.apply(*arguments, modes)
        with enable_single_level_autograd_function():
            return function.apply(*arguments, modes)

    _ops.library.impl(op, kernel, "Autograd", with_keyset=True)
