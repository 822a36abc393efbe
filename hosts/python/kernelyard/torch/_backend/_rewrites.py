"""Finds the program's in-place scatters in Dynamo's graph, and hands them to their stand-ins."""

from __future__ import annotations

import operator

import torch
from torch import Tensor, fx

from . import _stand_ins
from ._layouts import has_distinct_elements, is_contiguous

_METHODS = ("scatter_", "scatter_add_", "scatter_reduce_", "index_add_")
_PURE_OPERATORS = tuple(
    getattr(operator, name)
    for name in (
        "getitem",
        "neg",
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
    )
)


def rewrite(module: fx.GraphModule, unique: bool, in_bounds: bool) -> None:
    """Give each stand-in the user's promises as its first argument."""
    promises = unique, in_bounds
    for node in list(module.graph.nodes):
        if _is_scatter(node):
            node.args = promises, node.target, *node.args
            node.op, node.target = "call_function", _stand_ins.call_method
        elif unique and (steps := _augmented_add(node)):
            read, add = steps
            node.target, node.args = _stand_ins.add_at, (promises, *read.args, add.args[1])
            module.graph.erase_node(add)
            module.graph.erase_node(read)
    module.recompile()


def scatters_into_overlap(module: fx.GraphModule) -> bool:
    """Tell whether a target's elements share memory, which no functional graph can express."""
    targets = (node.meta.get("example_value") for node in filter(_is_scatter, module.graph.nodes))
    return any(
        isinstance(target, Tensor)
        and target.layout == torch.strided
        and not is_contiguous(target)
        and not has_distinct_elements(target)
        for target in targets
    )


def _is_scatter(node: fx.Node) -> bool:
    return node.op == "call_method" and node.target in _METHODS


def _augmented_add(write: fx.Node) -> tuple[fx.Node, fx.Node] | None:
    """If this node ends ``u[x] += v``, return the two nodes before it: ``u[x]`` and ``+=``."""
    if write.target is not operator.setitem or not isinstance(write.args[1], fx.Node):
        return None
    add = write.args[2]
    if not isinstance(add, fx.Node) or add.target is not operator.iadd or add.next is not write:
        return None
    read = add.args[0]
    if not isinstance(read, fx.Node) or read.target is not operator.getitem:
        return None
    if read.args != write.args[:2] or len(read.users) > 1 or len(add.users) > 1:
        return None
    # Python reads u[x] before it evaluates v, and we will read it afterwards.
    between = read.next
    while between is not add and _is_pure(between):
        between = between.next
    return (read, add) if between is add and add.args[1] is not read else None


def _is_pure(node: fx.Node) -> bool:
    """Tell whether a node is known to write to none of its arguments."""
    name = node.target if node.op == "call_method" else getattr(node.target, "__name__", "_")
    if node.target in _PURE_OPERATORS:
        return True
    is_torch = node.op == "call_method" or node.target is getattr(torch._VF, str(name), None)
    return is_torch and not str(name).endswith("_") and "out" not in node.kwargs
