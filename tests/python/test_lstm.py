"""ky.LSTM against torch.nn.LSTM, in double precision."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.utils import prune, rnn

import kernelyard as ky

MODELS = {
    "plain": {},
    "stacked": {"num_layers": 3, "batch_first": True},
    "bidirectional": {"bidirectional": True, "bias": False},
    "both": {"num_layers": 2, "bidirectional": True, "batch_first": True},
}


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(params=["host", "vulkan"])
def place(request):
    """Move an array to where the test runs."""
    if request.param == "host":
        return lambda array: array
    device = request.getfixturevalue(request.param)
    return lambda array: ky.to_device(array, device)


def inputs(module, steps, batch):
    x = torch.randn(steps, batch, module.input_size)
    state = torch.randn(
        2, module.num_layers * (1 + module.bidirectional), batch, module.hidden_size
    )
    return x.transpose(0, 1) if module.batch_first else x, tuple(state)


def exactly(module, x, state=None):
    state = state and tuple(part.double() for part in state)
    return copy.deepcopy(module).double()(x.double(), state)


def assert_close(found, expected, tolerance=2e-5):
    for one, other in zip((found[0], *found[1]), (expected[0], *expected[1]), strict=True):
        assert one.shape == other.shape
        np.testing.assert_allclose(np.asarray(one), np.asarray(other), rtol=0, atol=tolerance)


@pytest.mark.parametrize("settings", MODELS.values(), ids=MODELS)
def test_it_matches_torch(place, settings):
    module = torch.nn.LSTM(13, 21, **settings)
    x, state = inputs(module, 9, 5)
    lstm = ky.LSTM.from_torch(module)
    assert_close(lstm(place(x)), exactly(module, x))
    found = lstm(place(x), tuple(map(place, state)))
    assert_close(found, exactly(module, x, state))
    assert {type(part) for part in (found[0], *found[1])} == {type(place(x))}


def test_a_long_sequence_does_not_drift(place):
    module = torch.nn.LSTM(8, 32)
    x, _ = inputs(module, 1000, 2)
    assert_close(ky.LSTM.from_torch(module)(place(x)), exactly(module, x))


@pytest.mark.parametrize("settings", MODELS.values(), ids=MODELS)
def test_unsorted_lengths_match_packed_sequences_and_padding_is_not_read(place, settings):
    module, lengths = torch.nn.LSTM(13, 21, **settings), [3, 8, 1, 9, 3]
    x, state = inputs(module, 10, 5)
    for sequence, length in zip(x if module.batch_first else x.unbind(1), lengths, strict=True):
        sequence[length:] = torch.nan
    packed = rnn.pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=False)
    y, final = exactly(module, packed, state)
    expected = rnn.pad_packed_sequence(y, module.batch_first, total_length=10)[0], final
    lstm = ky.LSTM.from_torch(module)
    for given in (lengths, place(torch.tensor(lengths, dtype=torch.int32))):
        assert_close(lstm(place(x), tuple(map(place, state)), given), expected)


def test_an_empty_sequence_keeps_its_state(place):
    module = torch.nn.LSTM(3, 4, 2, bidirectional=True)
    x, state = inputs(module, 2, 2)
    y, final = ky.LSTM.from_torch(module)(place(x), tuple(map(place, state)), [2, 0])
    assert not np.asarray(y[:, 1]).any()
    for after, before in zip(final, state, strict=True):
        np.testing.assert_array_equal(after[:, 1], before[:, 1])


def test_two_halves_with_the_state_carried_over_equal_the_whole(place):
    module = torch.nn.LSTM(13, 21, 2)
    x, lstm = place(inputs(module, 12, 3)[0]), ky.LSTM.from_torch(module)
    stream = ky.Stream(x.device)
    first, state = lstm(x[:5], stream=stream)
    second, state = lstm(x[5:], state, stream=stream)
    stream.wait()
    assert_close((np.concatenate([np.asarray(first), np.asarray(second)]), state), lstm(x), 2e-6)


@pytest.mark.parametrize("batch_first", [False, True])
def test_one_sequence_needs_no_batch_axis(batch_first):
    module = torch.nn.LSTM(5, 6, 2, batch_first=batch_first)
    x, state = torch.randn(7, 5), tuple(torch.randn(2, 2, 6))
    assert_close(ky.LSTM.from_torch(module)(x.numpy(), state), exactly(module, x, state))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_weights_lose_only_their_own_rounding(dtype):
    module = torch.nn.LSTM(13, 21, 2).to(dtype)
    x, _ = inputs(module, 9, 5)
    assert_close(ky.LSTM.from_torch(module)(x), exactly(module, x))


def test_weights_are_a_snapshot_from_any_place_in_either_gate_order(place):
    module = torch.nn.LSTM(4, 5, bidirectional=True)
    x, _ = inputs(module, 6, 2)
    weights = {
        name: place(value.unflatten(0, (4, 5))[[0, 3, 1, 2]].flatten(0, 1))
        for name, value in module.state_dict().items()
    }
    lstm = ky.LSTM(weights, gate_order="onnx")
    for value in weights.values():
        ky.copy(value, np.zeros(value.shape, "f4"))
    assert_close(lstm(x), exactly(module, x))
    assert repr(lstm) == "LSTM(4, 5, num_layers=1, bidirectional=True, batch_first=False)"


def test_threads_share_one():
    module = torch.nn.LSTM(32, 64)
    lstm, batches = ky.LSTM.from_torch(module), [inputs(module, 40, n)[0] for n in (1, 9) * 4]
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(batches, pool.map(lstm, batches), strict=True):
            assert_close(found, exactly(module, x))


def test_unsupported_weights_are_refused_by_name():
    weights = torch.nn.LSTM(3, 4).state_dict()
    with pytest.raises(ValueError, match="weight_hr_l0"):
        ky.LSTM.from_torch(torch.nn.LSTM(3, 4, proj_size=2))
    with pytest.raises(ValueError, match="weight_hh_l0"):
        ky.LSTM({"weight_ih_l0": weights["weight_ih_l0"]})
    with pytest.raises(TypeError, match="module is a GRU"):
        ky.LSTM.from_torch(torch.nn.GRU(3, 4))
    with pytest.raises(TypeError, match="from_torch"):
        ky.LSTM(torch.nn.LSTM(3, 4))
    with pytest.raises(ValueError, match="gate_order is 'keras'"):
        ky.LSTM(weights, gate_order="keras")


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (ValueError, r"x has shape \(5, 2, 4\)", {"x": torch.ones(5, 2, 4)}),
        (ValueError, r"x has shape \(3,\)", {"x": torch.ones(3)}),
        (TypeError, "x has type float64", {"x": np.ones((5, 2, 3))}),
        (TypeError, "expected the pair", {"state": torch.ones(2, 1, 2, 4)}),
        (ValueError, "c0", {"state": (torch.ones(1, 2, 4), torch.ones(1, 3, 4))}),
        (ValueError, "lengths", {"lengths": [1]}),
        (IndexError, "lengths", {"lengths": [1, 6]}),
        (TypeError, "lengths has type float64", {"lengths": [1, 2.5]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_call_names_its_argument(error, message, arguments):
    with pytest.raises(error, match=message):
        ky.LSTM.from_torch(torch.nn.LSTM(3, 4))(**{"x": torch.ones(5, 2, 3)} | arguments)


PARAMETRISATIONS = {
    "weight_norm": torch.nn.utils.parametrizations.weight_norm,
    "spectral_norm": torch.nn.utils.parametrizations.spectral_norm,
    "weight_norm-by-hook": torch.nn.utils.weight_norm,
    "spectral_norm-by-hook": torch.nn.utils.spectral_norm,
    "pruned": lambda module, name: prune.l1_unstructured(module, name, 0.5),
}


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
@pytest.mark.parametrize("apply", PARAMETRISATIONS.values(), ids=PARAMETRISATIONS)
def test_computed_weights_are_taken_as_the_module_would_use_them(apply):
    module, x = apply(torch.nn.LSTM(3, 4), "weight_hh_l0"), torch.randn(5, 2, 3)
    for parameter in module.parameters():  # a training step, after which no hook has run
        parameter += torch.randn_like(parameter) / 4
    before = copy.deepcopy(module.state_dict())
    found = ky.LSTM.from_torch(module)(x)
    assert module.training
    torch.testing.assert_close(module.state_dict(), before)
    torch.testing.assert_close(found, module.eval()(x))
