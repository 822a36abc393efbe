"""Hands our graph passes to Inductor, for one compilation."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._inductor import config

from . import _lowering, _outputs, _reinplace  # noqa: F401 (_lowering registers our operators)

try:
    from torch._inductor.custom_graph_pass import CustomGraphPass
except ImportError:  # PyTorch 2.5, whose cache pickles the pass
    CustomGraphPass = object  # type: ignore[assignment, misc]

_Step = Callable[[fx.Graph], None]


def _after_inductor(graph: fx.Graph) -> None:
    _outputs.sink_marks(graph)
    _reinplace.run(graph)
    _outputs.separate(graph)


_HOOKS = {
    "joint_custom_pre_pass": _outputs.mark,
    "joint_custom_post_pass": _outputs.refresh_marks,
    "post_grad_custom_pre_pass": _outputs.restore_clones,
    "post_grad_custom_post_pass": _after_inductor,
}


def check_hooks() -> None:
    """Raise AttributeError if Inductor lacks one."""
    for hook in _HOOKS:
        getattr(config, hook)


def added_to(settings: dict[str, Any], shuns_autograd_cache: bool) -> dict[str, Any]:
    """Return Inductor's options with our passes, each behind any that the user has set."""
    theirs = {hook: settings.get(hook, getattr(config, hook)) or [] for hook in _HOOKS}
    # The environment can force that cache on. A pass without a key stays out of it even so.
    is_on = getattr(torch._functorch.config, "enable_autograd_cache", False)
    key = None if shuns_autograd_cache and is_on else _source_hash()
    return settings | {hook: _Pass(theirs[hook], ours, key) for hook, ours in _HOOKS.items()}


@functools.cache
def _source_hash() -> str:
    """Make Inductor's caches notice another build. A frozen program has no sources, only itself."""
    package = Path(__file__).parents[2]
    files = sorted(package.rglob("*.py")) or sorted(package.glob("_native*"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _Pass(CustomGraphPass):
    def __init__(self, theirs: Any, ours: _Step, key: str | None) -> None:
        self.theirs = list(theirs) if isinstance(theirs, (list, tuple)) else [theirs]
        self.ours, self.key = ours, key

    def __call__(self, graph: fx.Graph) -> None:
        for step in (*self.theirs, self.ours):
            step(graph)

    def uuid(self) -> Any:
        """Return the caches' key, or None to bypass them."""
        keys = self.key, *(step.uuid() if hasattr(step, "uuid") else None for step in self.theirs)
        return keys if all(keys) else None
