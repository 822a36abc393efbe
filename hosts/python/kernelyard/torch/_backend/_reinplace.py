"""Runs a scatter on its target's own memory, where it is proved that nothing else sees it.

    t = view(base)                       t = view(base)
    r = scatter(t, ...)            ->    r = scatter_over(t, ...)
    b = view_scatter(base, r)            b = updated(base, r)

The proof: the base is the graph's own, or an argument that the program overwrites anyway; no two
elements of the target are one; and after the scatter the base is read only to have the result
written back into it. Any other scatter gets a copy of its target to work on.

The graph stays functional to the passes that follow. ``scatter_over`` and ``updated`` use up their
first argument and seem to return new memory, so ``_outputs`` must know them for what they are.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor, fx

from .. import _ops
from . import _graph
from ._graph import VIEW_OF_WRITE_BACK, aten, base_of, evaluate, place, value, values
from ._layouts import fresh_twin, has_distinct_elements, holds, same_layout, share_storage

scatter_over = _ops.define(
    f"_scatter_over(Tensor target, {_ops.SCATTER_ARGUMENTS}) -> Tensor",
    _ops.scatter,
    lambda target, *_: fresh_twin(target),
)
updated = _ops.define(
    "_updated(Tensor base, Tensor written_view) -> Tensor",
    lambda base, _: base.clone(),
    lambda base, _: fresh_twin(base),
)


def run(graph: fx.Graph) -> None:
    """Replace each functional scatter."""
    copies = _graph.final_copies(graph)
    for scatter in graph.find_nodes(op="call_function", target=_ops.scatter):
        target = scatter.args[0]
        results = _results(scatter)
        if _is_unseen(scatter, results, copies.get(base_of(target))):
            _write_in_place(scatter, results)
        else:
            scatter.update_arg(0, _graph.copy_of(target, value(scatter), scatter.prev))
            _graph.retarget(scatter, scatter_over)


def _results(scatter: Any) -> dict[Any, Any]:
    """Map the scatter and its write-backs to the views of the base whose new values they are."""
    base = base_of(scatter.args[0])
    results, pending = {scatter: scatter.args[0]}, [scatter]
    while pending:
        result = pending.pop()
        for view, user in _graph.readers(result):
            is_write_back = user.target in VIEW_OF_WRITE_BACK and user.args[1] is view
            if not is_write_back or base_of(user.args[0]) is not base:
                continue
            where = place(user.args[0]), *values(user.args[2:])
            region = evaluate(VIEW_OF_WRITE_BACK[user.target], *where, **values(user.kwargs))
            if _is_all_of(view, result, place(results[result]), region):
                results[user] = user.args[0]
                pending.append(user)
    return results


def _is_all_of(view: Any, result: fx.Node, whole: Tensor, region: Tensor) -> bool:
    """Tell whether, with ``result`` in the place of ``whole``, its view is that and ``region``."""
    if any(node.target is aten.as_strided.default for node in _graph.with_views(result)):
        return False  # it counts from the start of a storage, which would be another
    found = _graph.replay(view, result, whole)
    return (
        share_storage(found, region)
        and same_layout(found, region)
        and holds(found.numel() == whole.numel())
        and has_distinct_elements(found)
    )


def _is_unseen(scatter: Any, results: dict[Any, Any], final_copy: fx.Node | None) -> bool:
    base = base_of(scatter.args[0])
    if not _graph.is_tensor(base) or (_graph.is_given(base) and final_copy is None):
        return False
    if not all(_is_plain_view(old, base) for old in results.values()):
        return False
    later = _nodes_after(scatter)
    if final_copy is not None and final_copy not in later:
        return False
    return all(
        user not in later or ((user in results or user is final_copy) and view not in user.args[1:])
        for view, user in _graph.readers(base)
    )


def _is_plain_view(view: fx.Node, base: fx.Node) -> bool:
    """Rule out a reshape that copies, another element type, and sizes that can't be repeated."""
    found, whole = place(view), value(base)
    return (
        share_storage(found, whole)
        and found.dtype == whole.dtype
        and has_distinct_elements(found)
        and all(holds(a == b) for a, b in zip(found.shape, value(view).shape, strict=True))
        and holds(found.storage_offset() == place(view).storage_offset())
    )


def _nodes_after(node: fx.Node) -> set[fx.Node]:
    later = set()
    while node.op != "output":
        node = node.next
        later.add(node)
    return later


def _write_in_place(scatter: Any, results: dict[Any, Any]) -> None:
    target = scatter.args[0]
    base = base_of(target)
    new_base = _graph.add_after(scatter, scatter_over, *scatter.args)
    if target is not base:
        new_base = _graph.add_after(new_base, updated, base, new_base)
    for result, old in reversed(results.items()):
        views = list(_graph.with_views(result))
        if any(user not in views for view in views for user in view.users):
            new = _graph.rebased(old, base, new_base)
            if not same_layout(value(new), value(result)):
                new = _graph.copy_of(new, value(result))
            result.replace_all_uses_with(new)
        for unused in reversed(list(_graph.with_views(result))):
            result.graph.erase_node(unused)
    # Views that undo each other would leave Inductor a copy of the base onto itself.
    for view in list(_graph.with_views(new_base))[1:]:
        found, whole = place(view), value(new_base)
        if _graph.is_tensor(view) and share_storage(found, whole) and same_layout(found, whole):
            view.replace_all_uses_with(new_base)
