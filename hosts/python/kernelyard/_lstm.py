"""The LSTM's forward pass."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from . import _native
from ._native import Stream
from ._types import ArrayLike, ArrayT, GateOrder


class LSTM:
    """``torch.nn.LSTM`` for inference, on a snapshot of its weights.

    It runs wherever its input is, and threads may share it.
    """

    def __init__(
        self,
        weights: Mapping[str, ArrayLike],
        batch_first: bool = False,
        *,
        gate_order: GateOrder = "pytorch",
    ) -> None:
        """Check and snapshot the weights.

        Args:
            weights: Named as in ``torch.nn.LSTM``'s state_dict, which tells the layers and the
                directions. They are float32, float16 or bfloat16, and biases are optional.
            batch_first: The input and the output are [batch, steps, features].
            gate_order: Of the four blocks of rows. "pytorch" is input, forget, cell, output, and
                "onnx" is input, output, forget, cell.
        """
        if not isinstance(weights, Mapping):
            raise TypeError(
                f"lstm: weights is a {type(weights).__name__}; expected a mapping from names to "
                "arrays, or a module for LSTM.from_torch"
            )
        for name in weights:
            if not isinstance(name, str) or "\0" in name:
                raise TypeError(f"lstm: a weight's name is {name!r}; expected plain text")
        if batch_first not in (True, False):
            raise TypeError(f"lstm: batch_first is {batch_first!r}; expected True or False")
        copies = {name: _native.copy_weight(name, weight) for name, weight in weights.items()}
        self.__setstate__(
            {"weights": copies, "batch_first": bool(batch_first), "gate_order": gate_order}
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle and copy as the constructor's arguments."""
        return self._state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pack the weights, and keep them, since the core does not give its own back."""
        self._weights = _native.pack_lstm(list(state["weights"].items()), state["gate_order"])
        self._batch_first: bool = state["batch_first"]
        self._state = state

    @classmethod
    def from_torch(cls, module: Any) -> LSTM:
        """Snapshot a ``torch.nn.LSTM`` as it runs in evaluation mode, so without dropout.

        Weights that are normalised, pruned or otherwise parametrised are taken as it computes them.
        """
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(module, torch.nn.LSTM):
            raise TypeError(f"lstm: module is a {type(module).__name__}; expected a torch.nn.LSTM")
        modes = {part: part.training for part in module.modules()}
        try:
            with torch.no_grad():
                return cls(_weights_in_use(module.eval()), module.batch_first)
        finally:
            for part, is_training in modes.items():
                part.training = is_training

    @property
    def input_size(self) -> int:
        """The features of each step of the input."""
        return self._weights.input

    @property
    def hidden_size(self) -> int:
        """The units of each layer, in each direction."""
        return self._weights.hidden

    @property
    def num_layers(self) -> int:
        """How many layers are stacked."""
        return self._weights.layers

    @property
    def bidirectional(self) -> bool:
        """Whether each layer also runs in reverse."""
        return self._weights.directions == 2

    @property
    def batch_first(self) -> bool:
        """Whether the input and the output are [batch, steps, features]."""
        return self._batch_first

    def __call__(
        self,
        x: ArrayT,
        state: tuple[ArrayLike, ArrayLike] | None = None,
        lengths: ArrayLike | None = None,
        *,
        stream: Stream | None = None,
    ) -> tuple[ArrayT, tuple[ArrayT, ArrayT]]:
        """Return ``y, (h, c)``: the last layer's outputs, and each sequence's final state.

        Args:
            x: float32 [steps, batch, input], or [steps, input] for one sequence. The results are
                of its kind and on its device.
            state: The initial ``(h, c)``, each [layers * directions, batch, hidden]; or zeros.
            lengths: Each sequence's steps, in any order. Beyond them ``x`` has no effect and ``y``
                is 0. They are best left on the host, wherever ``x`` is.
            stream: Queues the call.
        """
        if state is None:
            h = c = None
        elif isinstance(state, (tuple, list)) and len(state) == 2:
            h, c = state
        else:
            raise TypeError(f"lstm: state is a {type(state).__name__}; expected the pair (h, c)")
        return _native.lstm(self._weights, x, h, c, lengths, self._batch_first, stream)

    def __repr__(self) -> str:
        """Describe the model in ``torch.nn.LSTM``'s words."""
        return (
            f"LSTM({self.input_size}, {self.hidden_size}, num_layers={self.num_layers}, "
            f"bidirectional={self.bidirectional}, batch_first={self.batch_first})"
        )


def _weights_in_use(module: Any) -> dict[str, Any]:
    from torch.nn.utils.prune import BasePruningMethod
    from torch.nn.utils.spectral_norm import SpectralNorm
    from torch.nn.utils.weight_norm import WeightNorm

    weights = {name: getattr(module, name) for name in module._flat_weights_names}
    # These set their attribute before each call, so after a training step it is out of date.
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, WeightNorm):
            weights[hook.name] = hook.compute_weight(module)
        elif isinstance(hook, SpectralNorm):
            weights[hook.name] = hook.compute_weight(module, do_power_iteration=False)
        elif isinstance(hook, BasePruningMethod):
            weights[hook._tensor_name] = hook.apply_mask(module)
    return weights
