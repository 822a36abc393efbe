"""The operators under ``torch.vmap``.

A rule folds the batch into one call, or returns None for a form that has no axis to spare. That
one runs sample by sample.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from . import _ops
from ._ops import Scatter

# The arguments of one sample, but that each tensor has the batch as its first axis, be it by
# broadcasting; and which of them really vary.
_Rule = Callable[[Sequence[Any], Sequence[bool]], Tensor | None]


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    """Insert axes behind the batch, so that each sample broadcasts as it would alone."""
    return tensor[(slice(None), *[None] * (rank - tensor.dim()))]


def _index_and_axis(like: Tensor, index: Tensor, varies: bool, axis: int) -> Any:
    """Return an index into all of the batch, and its axis; or None, for the operator to refuse."""
    rank = like.dim() - 1
    if not -rank <= axis < rank or index.dim() not in (2, like.dim()):
        return None
    axis = axis % rank + 1
    if index.dim() == 2 and not varies:
        return index[0], axis
    if index.dim() == 2:  # each sample has its own slices, so name their elements
        shape = [*like.shape[:axis], index.shape[1], *like.shape[axis + 1 :]]
        index = _with_rank(index, axis + 1)[(..., *[None] * (rank - axis))].expand(shape)
    return index, axis


def _scatter(arguments: Sequence[Any], varies: Sequence[bool]) -> Any:
    call = Scatter(*arguments)
    found = _index_and_axis(call.target, call.indices, varies[1], call.axis)
    if found is None or call.src.dim() > call.target.dim():
        return None
    src_index, weight = call.src_index, call.weight
    if src_index is not None or weight is not None:
        has_heads = weight is not None and weight.dim() > 2
        if varies[1] or varies[3] or varies[4] or has_heads:
            return None
        src_index, weight = (None if x is None else x[0] for x in (src_index, weight))
    src = _with_rank(call.src, call.target.dim())
    return _ops.scatter(call.target, found[0], src, src_index, weight, found[1], *call[6:])


def _gather(arguments: Sequence[Any], varies: Sequence[bool]) -> Any:
    src, index, axis, out_of_range = arguments
    found = _index_and_axis(src, index, varies[1], axis)
    return None if found is None else _ops.gather(src, *found, out_of_range)


def _gather_dot(arguments: Sequence[Any], varies: Sequence[bool]) -> Any:
    a, a_index, b, b_index, out_of_range = arguments
    if varies[1] or varies[3] or a.shape[2:] != b.shape[2:] or a.dim() not in (3, 4):
        return None
    heads = a.shape[0], *a.shape[2:-1]  # the batch joins them
    a, b = (rows.movedim(0, 1).flatten(1, -2) for rows in (a, b))
    dots = _ops.gather_dot(a, a_index[0], b, b_index[0], out_of_range)
    return dots.unflatten(1, heads).movedim(1, 0)


def _matmul(arguments: Sequence[Any], _: Sequence[bool]) -> Any:
    a, b, bias, alpha, activation = arguments
    if a.dim() < 2 or b.dim() < 2:
        return None
    missing = [axis for axis, factor in ((-1, b), (-2, a)) if factor.dim() == 2]  # of a vector
    rank = max(a.dim(), b.dim(), 3)
    a, b = _with_rank(a, rank), _with_rank(b.unsqueeze(-1) if b.dim() == 2 else b, rank)
    if bias is not None:
        bias = _with_rank(bias, rank - len(missing))
        for axis in missing:
            bias = bias.unsqueeze(axis)
    return _ops.matmul(a, b, bias, alpha, activation).squeeze(missing)


def _register(op: Any, rule: _Rule) -> None:
    def batched(info: Any, axes: Sequence[int | None], *arguments: Any) -> Any:
        def batch_first(value: Any, axis: int | None) -> Any:
            if not isinstance(value, Tensor):
                return value
            if axis is None:
                return value.expand(info.batch_size, *value.shape)
            return value.movedim(axis, 0)

        batch = list(map(batch_first, arguments, axes))
        result = rule(batch, [axis is not None for axis in axes]) if info.batch_size else None
        if result is None:
            result = _sample_by_sample(op, batch, info.batch_size)
        return result, tree_map(lambda _: 0, result)

    torch.library.register_vmap(op, batched, lib=_ops.library)


def _sample_by_sample(op: Any, batch: Sequence[Any], size: int) -> Any:
    if size == 0:  # only the shapes are needed
        like = [
            x.new_empty(x.shape[1:], device="meta") if isinstance(x, Tensor) else x for x in batch
        ]
        return tree_map(lambda x: batch[0].new_empty((0, *x.shape), dtype=x.dtype), op(*like))
    results = [op(*(x[i] if isinstance(x, Tensor) else x for x in batch)) for i in range(size)]
    return tree_map(lambda *samples: torch.stack(samples), *results)


_register(_ops.scatter, _scatter)
_register(_ops.scatter_arg, lambda *_: None)
_register(_ops.gather, _gather)
_register(_ops.gather_dot, _gather_dot)
_register(_ops.matmul, _matmul)
