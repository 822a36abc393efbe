"""The derivative of a slot's product: for each update, the product of the slot's other updates."""

from __future__ import annotations

import torch
from torch import Tensor

from . import _autograd
from ._ops import Scatter, constant
from ._updates import put, spread, take


def of_others(call: Scatter, updates: Tensor) -> Tensor:
    """Return it in a form that is cheap, or one that has the right derivatives too."""
    formula = _by_scans if _autograd.is_differentiating_again() else _by_division
    return formula(call, updates)


def _by_division(call: Scatter, updates: Tensor) -> Tensor:
    """Divide each update out of its slot's product, with the zeros counted apart."""
    is_zero = updates == 0
    factors = updates.masked_fill(is_zero, 1)
    zeros = put(call, constant(updates, call.target.shape, dtype=torch.int32), is_zero.int())
    products = put(call, constant(updates, call.target.shape, 1), factors, "mul")
    return (take(call, products) / factors).masked_fill(take(call, zeros) > is_zero.int(), 0)


def _by_scans(call: Scatter, updates: Tensor) -> Tensor:
    """Multiply the updates before each one by those after it. It is a polynomial, even at zeros."""
    slots = call.indices
    if call.out_of_range == "wrap":
        slots = slots.remainder(call.target.shape[call.axis])
    axis = call.axis - call.target.dim()  # from the end, as an index by slices has fewer axes
    slots, order = spread(call, slots).sort(dim=axis, stable=True)
    factors = updates.gather(axis, order.expand(updates.shape))
    after = _product_before(factors.flip(axis), slots.flip(axis), axis).flip(axis)
    others = _product_before(factors, slots, axis) * after
    return others.gather(axis, order.argsort(dim=axis).expand(updates.shape))


def _product_before(factors: Tensor, slots: Tensor, axis: int) -> Tensor:
    """Scan each run of equal slots, leaving out the factor itself, with a reach that doubles."""
    count = factors.shape[axis]
    positions = torch.arange(count, device=slots.device).reshape(count, *[1] * (-axis - 1))

    def earlier(values: Tensor, reach: int) -> Tensor:
        in_run = (slots.roll(reach, axis) == slots) & (positions >= reach)
        return values.roll(reach, axis).masked_fill(~in_run, 1)

    product, reach = earlier(factors, 1), 1
    while reach < count:
        product, reach = product * earlier(product, reach), 2 * reach
    return product
