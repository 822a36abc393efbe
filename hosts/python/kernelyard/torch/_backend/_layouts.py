"""Questions about sizes and strides that may be symbolic. What can't be known counts as false."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    statically_known_true,
)


def holds(condition: Any) -> bool:
    """Decide a condition. A symbolic one gets a guard, unless it depends on data."""
    try:
        return statically_known_true(condition) or bool(condition)
    except GuardOnDataDependentSymNode:
        return False


def same_layout(a: Tensor, b: Tensor) -> bool:
    """Tell whether two tensors would be the same elements, were their storages one."""
    return (
        a.dtype == b.dtype
        and a.dim() == b.dim()
        and holds(a.storage_offset() == b.storage_offset())
        and all(
            holds(size == other_size) and (holds(step == other_step) or holds(size == 1))
            for size, other_size, step, other_step in zip(
                a.shape, b.shape, a.stride(), b.stride(), strict=True
            )
        )
    )


def share_storage(a: Tensor, b: Tensor) -> bool:
    """Tell whether two tensors do."""
    return a.untyped_storage() is b.untyped_storage()


def is_contiguous(tensor: Tensor) -> bool:
    """Tell whether a tensor is dense and row-major."""
    try:
        return tensor.is_contiguous()
    except GuardOnDataDependentSymNode:
        return False


def has_distinct_elements(tensor: Tensor) -> bool:
    """Tell whether the axes can be ordered so that each steps over all that the rest span."""
    every = zip(tensor.stride(), tensor.shape, strict=True)
    axes = [(step, size) for step, size in every if not statically_known_true(size <= 1)]
    while axes:
        for position, (step, _) in enumerate(axes):
            rest = axes[:position] + axes[position + 1 :]
            if holds(step > sum(other * (size - 1) for other, size in rest)):
                axes = rest
                break
        else:
            return False
    return True


def fresh_twin(tensor: Tensor) -> Tensor:
    """Return a fake tensor that is laid out like this one, in another storage."""
    reach = sum(step * (size - 1) for step, size in zip(tensor.stride(), tensor.shape, strict=True))
    offset = tensor.storage_offset()
    if statically_known_true(offset == 0):
        return tensor.new_empty_strided(tensor.shape, tensor.stride())
    return tensor.new_empty(offset + reach + 1).as_strided(tensor.shape, tensor.stride(), offset)
