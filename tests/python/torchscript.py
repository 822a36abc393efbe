"""Skips for a PyTorch that has dropped TorchScript, as 2.16 has."""

import pytest
import torch

_IS_GONE = not hasattr(torch.jit, "script")
_REASON = f"PyTorch {torch.__version__} has no torch.jit.script"

needed = pytest.mark.skipif(_IS_GONE, reason=_REASON)


def import_pyg():
    """Return torch_geometric.nn, or skip. PyG 2.8 scripts some classes as it is imported."""
    try:
        return pytest.importorskip("torch_geometric.nn", reason="torch_geometric is not installed")
    except AttributeError as error:
        if error.obj is not torch.jit:
            raise
        pytest.skip(f"{_REASON}, which this PyG needs", allow_module_level=True)
