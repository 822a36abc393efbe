"""Snapshots can be pickled and copied."""

import copy
import pickle
import sys

import numpy as np
import pytest
import torch

import kernelyard as ky

COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "first-protocol": lambda value: pickle.loads(pickle.dumps(value, 0)),
}
pytestmark = pytest.mark.parametrize("duplicate", COPIES.values(), ids=COPIES)
TYPES = (torch.float32, torch.float16, torch.bfloat16)


@pytest.mark.parametrize("dtype", [*TYPES, torch.float64])
def test_a_packed_matrix(duplicate, dtype):
    a, b = torch.randint(-3, 4, (2, 5, 5)).to(dtype)
    expected, packed = a @ b.T[:, :3], ky.pack_matrix(b.T[:, :3])
    b.zero_()
    assert torch.equal(ky.matmul(a, duplicate(packed)), expected)


def test_packed_filters(duplicate):
    packed = duplicate(ky.pack_matrix(np.ones((3, 2, 1, 1))))
    assert ky.conv1x1(np.ones((1, 2, 1, 1)), packed).ravel().tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("index", "keywords", "expected"),
    [
        ([2, 0, 2], {}, [2, 0, 5]),
        ([-1, 0, 2], {"out_of_range": "wrap", "src_index": [0, -1, 0]}, [4, 0, 2]),
        ([7, 0, -1], {"out_of_range": "skip", "src_index": [0, 1, 9]}, [2, 0, 0]),
        ([], {"src_index": []}, [0, 0, 0]),
    ],
)
def test_a_packed_index(duplicate, index, keywords, expected):
    packed = duplicate(ky.pack_index(index, 3, **keywords))
    assert ky.scatter_add(np.zeros(3), packed, [1.0, 2, 4]).tolist() == expected


@pytest.mark.parametrize("dtype", TYPES)
def test_an_lstm(duplicate, dtype, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)  # bfloat16 needs no NumPy type
    weights = torch.nn.LSTM(3, 4, 2, bidirectional=True).to(dtype).state_dict()
    lstm, x = ky.LSTM(weights, batch_first=True, gate_order="onnx"), torch.randn(2, 5, 3)
    expected = lstm(x)
    weights["weight_hh_l0"].zero_()
    torch.testing.assert_close(duplicate(lstm)(x), expected, rtol=0, atol=0)
