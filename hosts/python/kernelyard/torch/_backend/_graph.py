"""Which nodes of an ATen graph share memory, and the means to add nodes to one.

The graph is functional, but for a ``copy_`` into each argument that the program writes.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch._guards import detect_fake_mode
from torch.utils._pytree import tree_leaves

from ._layouts import is_contiguous

aten = torch.ops.aten

# What functionalization makes of a write through a view: f(base, values, *the view's arguments).
VIEW_OF_WRITE_BACK: dict[Any, Any] = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
    aten.diagonal_scatter.default: aten.diagonal.default,
    aten.as_strided_scatter.default: aten.as_strided.default,
    aten.copy.default: lambda base, *_: base,
}


def value(node: Any) -> Any:
    """Return the fake tensor or the symbol that stands for a node's result."""
    return node.meta.get("val")


def values(arguments: Any) -> Any:
    """Replace the nodes in a structure by their values."""
    return fx.node.map_arg(arguments, value)


def is_view(node: Any) -> bool:
    """Tell whether a node may be its first argument's memory, or is a list of such."""
    if node.target is operator.getitem:
        return is_view(node.args[0]) and isinstance(value(node.args[0]), (list, tuple))
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    return node.target.is_view or node.target is aten._unsafe_view.default


def base_of(node: Any) -> Any:
    """Return the node that made this one's memory."""
    while is_view(node):
        node = node.args[0]
    return node


def with_views(node: fx.Node) -> Iterator[fx.Node]:
    """Yield a node, and every view that is taken of it."""
    yield node
    for user in node.users:
        if is_view(user) and user.args[0] is node:
            yield from with_views(user)


def readers(node: fx.Node) -> Iterator[tuple[fx.Node, fx.Node]]:
    """Yield each (view, user) in which the user needs elements of the node, not only its sizes."""
    for view in with_views(node):
        for user in view.users:
            asks_size = isinstance(value(user), (int, torch.SymInt)) and "sym_" in str(user.target)
            if not (asks_size or (is_view(user) and user.args[0] is view)):
                yield view, user


def final_copies(graph: fx.Graph) -> dict[Any, Any]:
    """Map each argument that the program writes to the node that writes it."""
    copies = graph.find_nodes(op="call_function", target=aten.copy_.default)
    return {copy.args[0]: copy for copy in copies if is_given(copy.args[0])}


def is_given(node: Any) -> bool:
    """Tell whether a node is an argument or a constant, whose memory outlives the graph."""
    return node.op in ("placeholder", "get_attr")


def output_of(graph: fx.Graph) -> tuple[fx.Node, list[Any]]:
    """Return the output node, and what it returns."""
    output = next(iter(reversed(graph.nodes)))
    return output, tree_leaves(output.args[0])


def is_tensor(node: Any) -> bool:
    """Tell whether this is a node for a strided tensor."""
    fake = value(node) if isinstance(node, fx.Node) else None
    return isinstance(fake, Tensor) and fake.layout == torch.strided


def evaluate(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function on fake tensors. A size that it takes from data equals no other."""
    mode: Any = detect_fake_mode(tree_leaves(arguments))
    sizes = mode.shape_env
    with mode, sizes.ignore_fresh_unbacked_symbols() if sizes else contextlib.nullcontext():
        return function(*arguments, **keywords)


def replay(view: Any, start: fx.Node, fake: Tensor) -> Any:
    """Take of a fake tensor the views that lead from ``start`` to ``view``."""
    if view is start:
        return fake
    parent = replay(view.args[0], start, fake)
    return evaluate(view.target, parent, *values(view.args[1:]), **values(view.kwargs))


def place(view: Any) -> Any:
    """Return where a view lies in its base. Its own fake tensor may predate a rewrite."""
    base = base_of(view)
    return replay(view, base, value(base))


def add_after(anchor: fx.Node, target: Any, *arguments: Any, **keywords: Any) -> fx.Node:
    """Insert a call behind a node, or behind the graph's arguments if it is one of them."""
    while anchor.next.op == "placeholder":
        anchor = anchor.next
    with anchor.graph.inserting_after(anchor):
        node = anchor.graph.call_function(target, arguments, keywords)
    node.meta["val"] = evaluate(target, *values(arguments), **values(keywords))
    return node


def retarget(node: fx.Node, target: Any) -> None:
    """Have another operator give a node's result. The graph indexes its nodes by operator."""
    with node.graph.inserting_after(node):
        twin = node.graph.call_function(target, node.args)
    twin.meta = node.meta
    node.replace_all_uses_with(twin)
    node.graph.erase_node(node)


def copy_of(node: fx.Node, like: Tensor, anchor: fx.Node | None = None) -> fx.Node:
    """Insert a copy to stand for ``like``: behind ``anchor``, or before anything can write."""
    order = torch.contiguous_format if is_contiguous(like) else torch.preserve_format
    return add_after(anchor or node, aten.clone.default, node, memory_format=order)


def rebased(view: Any, old: fx.Node, new: fx.Node) -> fx.Node:
    """Take of ``new`` the views that lead from ``old`` to ``view``, as early as they can be."""
    if view is old:
        return new
    parent = rebased(view.args[0], old, new)
    sizes = view.all_input_nodes[1:]
    anchor = next(node for node in reversed(view.graph.nodes) if node in (parent, *sizes))
    return add_after(anchor, view.target, parent, *view.args[1:], **view.kwargs)
