"""Keeps Inductor's loops on their own side of each write in place.

To fuse two CPU loops of different shapes, Inductor may work out afresh what one of them reads.
PyTorch 2.10, though not 2.16, then forgets the writes that order the loop, and may move it.
"""

from __future__ import annotations

import functools
from typing import Any

from torch._inductor.dependencies import MemoryDep, StarDep
from torch._inductor.scheduler import SchedulerNode


def keep_dependencies(nodes: list[Any]) -> list[Any]:
    """Have each of the scheduler's loops get back what it loses."""
    for node in nodes:
        for loop in node.get_nodes():
            if isinstance(loop, SchedulerNode):
                vars(loop)["recompute_size_and_body"] = functools.partial(_recompute, loop)
    return nodes


def _recompute(loop: Any, *arguments: Any, **keywords: Any) -> None:
    before = list(loop.read_writes.reads)
    type(loop).recompute_size_and_body(loop, *arguments, **keywords)
    names = {read.name for read in loop.read_writes.reads}
    for read in before:
        if not isinstance(read, MemoryDep):
            loop.add_fake_dep(read)
        elif read.name not in names:
            loop.add_fake_dep(StarDep(read.name))
