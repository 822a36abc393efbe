"""An accelerated model against the same model unchanged."""

import copy
import inspect
import io
import pickle
import re
import warnings
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import kernelyard as ky
import kernelyard.torch as kyt
import torchscript
from kernelyard.torch._accelerate import _rule

FEATURES = set(ky.report().to_dict()["cpu"]["features"])
pytestmark = pytest.mark.skipif("avx2" not in FEATURES, reason="every call is left to PyTorch")

RELEASES = Path(__file__).parents[1] / "release"
TOLERANCES = {torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}
both_ways = pytest.mark.parametrize("weights", [None, "packed"])


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _take_small_layers(request, monkeypatch):
    """As where PyTorch's kernels are slow, so that models may be small on any CPU."""
    if "usual_rule" not in request.node.name:
        monkeypatch.setattr(_rule, "_has_slow_kernels", lambda dtype: True)
        monkeypatch.setattr(_rule, "_LARGE_RESULT", 0)
        monkeypatch.setattr(_rule, "_LEAST_WEIGHT_TO_PACK", 96 * 192)


def our_calls(text=""):
    choices = ky.report().to_dict()["choices"]
    return sum(choice["calls"] for choice in choices if text in choice["problem"])


def twins(model, weights=None):
    return model, kyt.accelerate(copy.deepcopy(model), weights)


def assert_near(found, expected):
    if not isinstance(expected, torch.Tensor):
        assert (found is None) == (expected is None)
        for parts in zip(found or (), expected or (), strict=True):
            assert_near(*parts)
        return
    limit = TOLERANCES[expected.dtype] * max(expected.detach().abs().max().item(), 1e-2)
    torch.testing.assert_close(found, expected, rtol=0, atol=limit)


def assert_same(models, use, is_ours=True):
    """`use` gives the same with both, and reaches our kernels or not. None allows either."""
    torch.manual_seed(1)
    expected, before = use(models[0]), our_calls()
    torch.manual_seed(1)
    found = use(models[1])
    assert is_ours is None or (our_calls() > before) == is_ours
    assert_near(found, expected)
    return found, expected


def inferring(*arguments, **keywords):
    return torch.no_grad()(lambda model: model(*arguments, **keywords))


def differentiating(x, call=lambda model, x: model(x)):
    def use(model):
        leaf = x.detach().requires_grad_()
        y = call(model, leaf)
        wanted = [leaf, *(p for p in model.parameters() if p.requires_grad)]
        return y, torch.autograd.grad(y, wanted, torch.randn(y.shape).to(y.dtype))

    return use


def mlp(activation=None):
    return nn.Sequential(nn.Linear(256, 256), activation or nn.GELU(), nn.Linear(256, 256))


X = torch.randn(4, 20, 256, generator=torch.Generator().manual_seed(0))


# Layers


@settings(max_examples=30)
@given(
    batch=st.lists(st.integers(0, 9), max_size=3),
    sizes=st.tuples(st.integers(1, 700), st.integers(1, 700)),
    dtype=st.sampled_from(list(TOLERANCES)),
    bias=st.booleans(),
    is_strided=st.booleans(),
    weights=st.sampled_from([None, "packed"]),
)
def test_any_linear_layer_gives_the_same(batch, sizes, dtype, bias, is_strided, weights):
    x = torch.randn(*batch, sizes[0], 1 + is_strided, dtype=dtype)[..., 0]
    models = twins(nn.Linear(*sizes, bias, dtype=dtype), weights)
    if x.numel() == 0:
        assert models[1](x).shape == models[0](x).shape
        return
    assert_same(models, inferring(x), None)
    models[0].requires_grad_(weights is None)
    assert_same(models, differentiating(x), None)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_each_type_is_taken_unless_the_summary_says_why_not(dtype):
    models = twins(mlp().to(dtype))
    is_ours = kyt.summary(models[1]).startswith("2 of 2")
    assert is_ours or (dtype != torch.float32 and "PyTorch" in kyt.summary(models[1]))
    assert_same(models, inferring(X[0, :8].to(dtype)), is_ours)
    is_native = dtype == torch.bfloat16 and "avx512_bf16" in FEATURES
    assert_same(models, differentiating(X.to(dtype)), is_ours and not is_native)


def test_a_large_result_is_right():
    assert_same(twins(nn.Linear(16, 1100)), differentiating(torch.randn(2, 500, 16)))
    assert_same(twins(nn.Conv2d(8, 300, 1, 2)), inferring(torch.randn(1, 8, 121, 123)))


@both_ways
@pytest.mark.parametrize("stride", [1, 2, (2, 1)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_pointwise_convolution_keeps_values_and_layout(weights, stride, layout):
    x = torch.randn(2, 96, 23, 21).contiguous(memory_format=layout)
    models = twins(nn.Sequential(nn.Conv2d(96, 192, 1, stride), nn.ReLU6()), weights)
    found, expected = assert_same(models, inferring(x))
    assert found.stride() == expected.stride()
    models[0].requires_grad_(weights is None)
    assert_same(models, differentiating(x, lambda model, x: model[0](x)), stride == 1 or None)


def test_weights_in_channels_last_still_decide_the_layout():
    models = twins(nn.Conv2d(64, 64, 1).to(memory_format=torch.channels_last))
    found, expected = assert_same(models, inferring(torch.randn(1, 64, 16, 16)), None)
    assert found.stride() == expected.stride()


@settings(max_examples=15)
@given(
    layers=st.integers(1, 2),
    flags=st.tuples(*[st.booleans()] * 4),
    batch=st.sampled_from([(), (1,), (3,)]),
    dtype=st.sampled_from(list(TOLERANCES)),
)
def test_any_lstm_gives_the_same(layers, flags, batch, dtype):
    bias, batch_first, bidirectional, has_state = flags
    lstm = nn.LSTM(7, 12, layers, bias, batch_first, 0, bidirectional, dtype=dtype)
    x = torch.randn(*((*batch, 5) if batch_first else (5, *batch)), 7, dtype=dtype)
    state = torch.randn(2, layers * (1 + bidirectional), *batch, 12, dtype=dtype).unbind()
    is_ours = dtype == torch.float32 or None
    found, expected = assert_same(twins(lstm), inferring(x, state if has_state else None), is_ours)
    assert found[0].squeeze().stride() == expected[0].squeeze().stride()


def test_an_lstm_leaves_gradients_dropout_and_packed_sequences_to_pytorch():
    models, x = twins(nn.LSTM(8, 8, 2, dropout=0.5)), torch.randn(5, 2, 8)
    assert_same(models, inferring(x), False)
    models = [model.eval() for model in models]
    assert_same(models, differentiating(x, lambda model, x: model(x)[0]), False)
    packed = nn.utils.rnn.pack_padded_sequence(x, [5, 3])
    assert_same(models, torch.no_grad()(lambda model: model(packed)[0].data), False)


@both_ways
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_first": True}, {"kdim": 64, "vdim": 64}, {"add_bias_kv": True, "bias": False}],
    ids=str,
)
def test_attention_reaches_us(weights, options):
    models = twins(nn.MultiheadAttention(256, 4, **options).eval(), weights)
    memory = X[..., :64] if "kdim" in options else X
    padding = torch.zeros(X.shape[:2] if "batch_first" in options else X.shape[1::-1], dtype=bool)
    padding[1, -1] = True
    found, expected = assert_same(models, inferring(X, memory, memory, padding))
    assert found[0].stride() == expected[0].stride()
    memory = memory.flip(0)
    assert_same(models, inferring(X, memory, memory, need_weights=False))
    assert_same(models, inferring(X[0], memory[0], memory[0], average_attn_weights=False))


@both_ways
@pytest.mark.parametrize("norm_first", [False, True])
def test_an_encoder_layer_reaches_us_past_its_fused_path(weights, norm_first):
    layer = nn.TransformerEncoderLayer(256, 4, 256, batch_first=True, norm_first=norm_first)
    models, before = twins(layer.eval(), weights), our_calls("relu")
    assert_same(models, inferring(X))
    assert our_calls("relu") == before + 1
    causal = nn.Transformer.generate_square_subsequent_mask(20)
    assert_same(models, inferring(X, causal, is_causal=True))
    assert_same(models, inferring(X, causal.isinf(), torch.arange(20).expand(4, 20) > 15))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_transformer_trains_with_the_same_dropout_and_still_skips_padding():
    models = twins(nn.Transformer(256, 4, 1, 1, 256, activation="gelu", batch_first=True))
    assert_same(models, differentiating(X, lambda model, x: model(x, x.flip(1))))
    padding = torch.arange(20) >= torch.tensor([[20], [9], [15], [3]])
    encoders = [model.encoder.eval() for model in models]
    assert_same(encoders, inferring(X, src_key_padding_mask=padding), None)


@both_ways
def test_hugging_face_models_give_the_same(weights):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 99, "hidden_size": 256, "num_attention_heads": 4, "num_hidden_layers": 1}
    bert = transformers.BertModel(transformers.BertConfig(intermediate_size=256, **sizes))
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)
    ids = torch.randint(99, (4, 20))
    for model, line in (
        (bert, r"Linear .* linear \+ gelu"),
        (transformers.GPT2Model(config), "1D"),
    ):
        models = twins(model.eval(), weights)
        assert re.search(line, kyt.summary(models[1]))
        assert "PyTorch" not in kyt.summary(models[1])
        assert_same(models, torch.no_grad()(lambda model: model(ids)[0]))
        for model in models:
            model.requires_grad_(False).train()
            for name, parameter in model.named_parameters():
                parameter.requires_grad = bool(re.search("intermediate|c_fc", name))
        assert_same(models, differentiating(X, lambda model, x: model(inputs_embeds=x)[0]))


# Fusion


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.act = nn.Linear(256, 256), nn.SiLU()

    def forward(self, hidden):
        """A chain."""
        wide = self.dense(hidden)
        return self.act(wide)


class Gated(Block):
    def forward(self, hidden):
        hidden = self.dense(hidden)
        return self.act(hidden) * hidden


class Forked(Block):
    def forward(self, hidden):
        wide = self.dense(hidden)  # noqa: F841
        return self.act(hidden)


class Scaled(Block):
    def forward(self, hidden):
        return self.act(self.dense(hidden).neg())


class Called(nn.Linear):
    def __call__(self, x):
        return -super().__call__(x)


def test_a_layer_with_its_own_call_is_not_gone_around():
    assert_same(twins(nn.Sequential(Called(256, 256), nn.ReLU())), inferring(X), False)


@pytest.mark.parametrize(
    ("activation", "name"),
    [
        *((cls(), cls.__name__.lower()) for cls in (nn.ReLU, nn.ReLU6, nn.GELU, nn.SiLU, nn.Tanh)),
        (nn.Sigmoid(), "sigmoid"),
        (nn.GELU("tanh"), None),
    ],
    ids=str,
)
def test_an_activation_is_fused(activation, name):
    models, before = twins(mlp(activation)), our_calls(name or "gelu")
    assert_same(models, inferring(8 * X))
    assert our_calls(name or "gelu") - before == (name is not None)
    assert_same(models, differentiating(X))


def test_nan_passes_through_a_fused_activation():
    x = X.clone()
    x[0, 0, 0] = torch.nan
    for activation in (nn.ReLU(), nn.ReLU6(), nn.GELU(), nn.SiLU(), nn.Tanh(), nn.Sigmoid()):
        assert inferring(x)(kyt.accelerate(mlp(activation)[:2]))[0, 0].isnan().all()


@pytest.mark.parametrize(("cls", "fused"), [(Block, 1), (Gated, 0), (Forked, 0), (Scaled, 0)])
def test_only_a_value_that_nothing_else_reads_is_fused(cls, fused):
    models, before = twins(cls()), our_calls("silu")
    assert_same(models, inferring(X))
    assert our_calls("silu") - before == fused
    assert_same(models, inferring(hidden=X))
    assert inspect.signature(models[1].forward) == inspect.signature(models[0].forward)


@pytest.mark.parametrize("place", [0, 1, None])
def test_hooks_see_what_they_saw(place):
    def use(model):
        seen = []
        register = nn.modules.module.register_module_forward_hook
        register = register if place is None else model[place].register_forward_hook
        with register(lambda _, inputs, output: seen.append((inputs, output))), torch.no_grad():
            return model(X), seen

    assert_same(twins(mlp()), use)


def test_a_model_may_be_edited_afterwards():
    models = twins(mlp())
    for model in models:
        model[1] = nn.Softplus()
        model.append(nn.Tanh())
        nn.utils.parametrizations.weight_norm(model[2])
    assert_same(models, inferring(X))
    assert_same([model[:2] for model in models], inferring(X))


# The rest of PyTorch


def test_the_model_keeps_its_parameters_names_and_ties():
    model = mlp()
    model[2].weight = model[0].weight
    plain, parameters = copy.deepcopy(model), list(model.parameters())
    assert kyt.accelerate(kyt.accelerate(model)) is model
    assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
    assert (repr(model), list(model.state_dict())) == (repr(plain), list(plain.state_dict()))

    def train(model):
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimiser.zero_grad()
            model(X).relu_().square().mean().backward()
            optimiser.step()
        return list(model.parameters())

    assert_same((plain, model), train)


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    assert not re.search(rb"kernelyard(\.torch)?\._", file.getvalue())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.block, self.mlp, self.lstm = Block(), mlp(), nn.LSTM(256, 32)
        self.layer = nn.TransformerEncoderLayer(256, 4, 64, batch_first=True)
        self.conv = nn.Conv2d(256, 256, 1)

    def forward(self, x):
        x = self.layer(self.mlp(self.block(x)))
        return self.lstm(self.conv(x.mT.contiguous()[..., None])[..., 0].mT)[0]


@both_ways
@pytest.mark.parametrize("clone", [copy.deepcopy, saved_and_loaded])
def test_a_copy_is_accelerated_and_has_its_own_weights(weights, clone):
    plain, model = twins(Everything().eval(), weights)
    expected, text = inferring(X)(model), kyt.summary(model)
    other = clone(model)
    for parameter in model.parameters():
        parameter.detach().zero_()
    assert kyt.summary(other) == text
    assert torch.equal(assert_same((plain, other), inferring(X))[0], expected)


def test_a_pickle_opens_in_a_process_that_has_not_imported_us(run_python, tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(kyt.accelerate(mlp(), "packed")))
    source = """
        import pickle, sys
        model = pickle.load(open("model", "rb"))
        print(sys.modules["kernelyard.torch"].summary(model))
    """
    assert "linear + gelu, packed" in run_python(source)


def test_the_models_that_release_0_2_pickled_open():
    """Each kind of module, as it is and frozen, with an input and the unchanged model's result."""
    cases = pickle.loads((RELEASES / "0.2/accelerated_models.pickle").read_bytes())
    for model, arguments, expected, line in cases:
        assert re.search(f"kernelyard +{line}", kyt.summary(model))
        assert_near(inferring(*arguments)(model), expected)
    assert len(cases) == 8


@both_ways
def test_no_weight_goes_stale(weights):
    models, other = twins(Everything().eval(), weights), Everything().state_dict()
    changes = [
        lambda model: model.load_state_dict(other),
        lambda model: model.bfloat16().float(),
        lambda model: [setattr(p, "data", p.data * 0.9) for p in model.parameters()],
        lambda model: model.load_state_dict(copy.deepcopy(other), assign=True),
        lambda model: [p.data.mul_(1.1) for p in model.parameters()],
    ]
    assert_same(models, inferring(X))
    for change in changes:
        for model in models:
            change(model)
        assert_same(models, inferring(X))


def second_derivative(model, x):
    (grad,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
    return grad


def batched_gradients(model):
    x = X.clone().requires_grad_()
    return torch.autograd.grad(model(x), x, torch.randn(2, *X.shape), is_grads_batched=True)


def tangent(model):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(model(torch._make_dual(X, X.flip(0), 0)))


@torch.autocast("cpu")
def under_autocast(model, x):
    return model(x)


def flops(model):
    with FlopCounterMode(display=False) as counter:
        model(X)
    return torch.tensor(float(counter.get_total_flops()))


USES = {
    "second derivatives": (differentiating(X, second_derivative), True),
    "batched gradients": (batched_gradients, True),
    "checkpoint": (differentiating(X, lambda m, x: checkpoint(m, x, use_reentrant=False)), True),
    "sum": (differentiating(X, lambda model, x: model(x).sum()), True),
    "a gradient of zeros": (differentiating(X, lambda model, x: model(x).sgn()), True),
    "autocast": (differentiating(X, under_autocast), False),
    "forward mode": (tangent, False),
    "vmap": (lambda model: torch.vmap(model)(X), False),
    "func.grad": (lambda model: torch.func.grad(lambda x: model(x).sum())(X), False),
    "dispatch mode": (flops, False),
    "sparse": (lambda model: model(X[0].to_sparse()), None),
    "fx": (lambda model: torch.fx.symbolic_trace(model)(X), True),
    "jit.trace": (lambda model: torch.jit.trace(model, X, check_trace=False)(X.flip(0)), False),
    "jit.script": (lambda model: torch.jit.script(model)(X), False),
    "export": (lambda model: torch.export.export(model, (X,)).module()(X.flip(0)), False),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=torchscript.needed if name.startswith("jit.") else ())
        for name in USES
    ],
)
@both_ways
def test_pytorchs_tools_give_the_same(name, weights):
    models = twins(mlp().requires_grad_(weights is None), weights)
    use, is_ours = USES[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", (DeprecationWarning, FutureWarning))
        assert_same(models, use, None if weights else is_ours)


@both_ways
def test_it_compiles_as_one_graph(weights):
    def call(model, x):
        if model is models[0]:
            return model(x)
        torch.compiler.reset()
        return torch.compile(model, backend="aot_eager", fullgraph=True)(x)

    layer = nn.TransformerEncoderLayer(256, 4, 64, batch_first=True)
    models = twins(nn.Sequential(Block(), mlp(), layer).eval().requires_grad_(not weights), weights)
    assert_same(models, differentiating(X, call), False)


def test_a_weight_that_changes_before_the_backward_pass_is_noticed():
    model = kyt.accelerate(nn.Linear(256, 256))
    y = model(X.clone().requires_grad_())
    model.weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("x", [X[..., 1:], X.double(), X.tolist()], ids=["size", "type", "list"])
def test_bad_input_gets_pytorchs_error(x):
    plain, model = twins(mlp())
    with pytest.raises((RuntimeError, TypeError)) as expected:
        plain(x)
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        model(x)


def test_it_follows_pytorchs_thread_count():
    model, threads = kyt.accelerate(nn.Linear(1111, 77)), torch.get_num_threads()
    limit = ky.report().to_dict()["threads"]["count"] + 1
    torch.set_num_threads(limit)
    try:
        inferring(torch.randn(40, 1111))(model)
    finally:
        torch.set_num_threads(threads)
    choices = ky.report().to_dict()["choices"]
    assert any(c["thread_limit"] == limit and "n 65-" in c["problem"] for c in choices)


# Freezing


def packed_layers(model):
    return sum(int(line.split()[1]) for line in kyt.summary(model).splitlines() if "packed" in line)


def test_a_frozen_model_is_packed_and_may_be_thawed():
    models, before = twins(mlp(), "packed"), our_calls("packed")
    assert not models[1](X).requires_grad
    assert_same(models, inferring(X[0, 0]))
    assert our_calls("packed") == before + 4
    models[1].requires_grad_()
    assert_same(models, differentiating(X))
    with torch.inference_mode():
        models = twins(mlp(), "packed")
        assert_same(models, inferring(X))
        assert packed_layers(models[1]) == 2


def test_freezing_frees_the_weights_and_keeps_their_names_and_shapes():
    model = Everything().eval()
    layout = [(name, p.shape, p.dtype, p.device) for name, p in model.named_parameters()]
    weights = model.mlp[0].weight, model.conv.weight, model.layer.self_attn.in_proj_weight
    memory = [StorageWeakRef(weight.untyped_storage()) for weight in weights]
    del weights
    inferring(X)(kyt.accelerate(model, "packed"))
    assert all(reference.expired() for reference in memory)
    assert [(name, p.shape, p.dtype, p.device) for name, p in model.named_parameters()] == layout
    assert packed_layers(model) == 6


WRITES = {
    "data": lambda weight: weight.data.mul_(2),
    "a row of data": lambda weight: weight.data[3].fill_(1),
    "new data": lambda weight: setattr(weight, "data", torch.ones(weight.shape)),
    "numpy": lambda weight: weight.detach().numpy().fill(1),
    "item": lambda weight: weight.__setitem__(0, 1),
    "out": lambda weight: torch.ones(weight.shape, out=weight),
    "init": nn.init.zeros_,
    "list": lambda weight: torch._foreach_add_([weight], 1),
}


@pytest.mark.parametrize("name", WRITES)
def test_every_write_to_a_frozen_weight_counts(name):
    models = twins(mlp().requires_grad_(False), "packed")
    for model in models:
        weight = model[0].weight
        WRITES[name](weight)
        model(X)
        weight.data.add_(0.1)  # through the object that was there before
    assert_same(models, inferring(X))
    assert type(models[1][0].weight) is nn.Parameter
    assert packed_layers(models[1]) == 1
    assert packed_layers(kyt.accelerate(models[1], "packed")) == 2
    assert_same(models, inferring(X))


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("read", [torch.tensor, torch.clone, torch.from_dlpack])
def test_a_frozen_weight_reads_as_it_was(read):
    plain, model = twins(nn.Linear(256, 300).requires_grad_(False), "packed")
    assert torch.equal(read(model.weight), plain.weight)


def test_what_goes_straight_for_a_frozen_weights_memory_gets_an_error():
    weight = kyt.accelerate(nn.Linear(256, 256), "packed").weight
    with pytest.raises(RuntimeError, match="incompatible tensor type"):
        torch.zeros(256, 256).data = weight
    assert (weight.is_cpu, weight.is_meta) == (True, False)


def test_a_model_stays_frozen_through_saving_loading_and_moving():
    plain, model = twins(Everything().eval(), "packed")
    state, matrix = model.state_dict(), model.mlp[0].weight
    torch.testing.assert_close(state, plain.state_dict(), rtol=0, atol=0, check_stride=True)
    assert {type(tensor) for tensor in state.values()} == {torch.Tensor}
    assert kyt.accelerate(model.to("cpu").float(), "packed").mlp[0].weight is matrix
    model.load_state_dict(state)
    assert packed_layers(model) == 6
    assert packed_layers(model.double()) == 0


def test_tied_weights_stay_tied_when_frozen():
    model = nn.Sequential(nn.Embedding(256, 256), nn.Linear(256, 256), nn.Linear(256, 256))
    model[2].weight = model[0].weight
    models = twins(model, "packed")
    assert_same(models, inferring(torch.arange(20)))
    assert models[1][2].weight is models[1][0].weight
    assert packed_layers(models[1]) == 1


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_frozen_encoder_still_skips_padding():
    layer = nn.TransformerEncoderLayer(256, 4, 256, batch_first=True)
    models = twins(nn.TransformerEncoder(layer, 2).eval(), "packed")
    assert_same(models, inferring(X[:1, :2]))
    assert packed_layers(models[1]) == 4
    padding = torch.arange(20) >= torch.tensor([[20], [9], [15], [3]])
    assert_same(models, inferring(X, src_key_padding_mask=padding), None)


# What is left alone


@pytest.mark.parametrize(
    ("make", "shape", "in_inference", "with_gradients"),
    [
        (lambda: nn.Linear(256, 256), (80, 256), False, False),
        (lambda: nn.Linear(256, 256), (512, 256), True, False),
        (lambda: nn.Linear(512, 512), (1, 512), False, False),
        (lambda: nn.Linear(512, 512), (16, 512), True, False),
        (lambda: nn.Linear(512, 1024), (16, 512), True, True),
        (lambda: nn.Conv2d(32, 32, 1), (1, 32, 16, 16), False, False),
        (lambda: nn.Conv2d(64, 64, 1), (1, 64, 32, 32), True, False),
        (lambda: nn.Conv2d(16, 256, 1), (1, 16, 64, 64), True, True),
    ],
)
def test_the_usual_rule_leaves_small_products_in_float32(
    make, shape, in_inference, with_gradients, monkeypatch
):
    monkeypatch.setattr(_rule, "_has_slow_kernels", lambda dtype: False)
    models, x = twins(make()), torch.randn(shape)
    assert_same(models, inferring(x), in_inference)
    assert_same(models, differentiating(x), with_gradients)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Doubled(32, 32), "its class has its own forward"),
        (lambda: nn.Linear(64, 64).double(), "its weights are float64"),
        (lambda: nn.Linear(64, 64, device="meta"), "its weights are on meta"),
        (lambda: nn.Linear(64, 2), "it has under 16 outputs"),
        (lambda: nn.Linear(32, 32), "it has under 64 inputs and outputs"),
        (lambda: nn.LazyLinear(32), "it is lazy"),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(32, 32)), "it is parametrised"),
        (lambda: nn.Conv2d(32, 32, 3), "its kernel is not 1x1"),
        (lambda: nn.Conv2d(32, 32, 1, groups=2), "it has groups"),
        (lambda: nn.Conv2d(32, 32, 1, padding=1), "it has padding"),
        (lambda: nn.LSTM(8, 8, proj_size=4), "it has a projection"),
        (lambda: nn.GRU(8, 8), "we have no kernel for it"),
    ],
)
@both_ways
def test_the_summary_says_why_a_layer_is_left(make, reason, weights):
    text = kyt.summary(kyt.accelerate(nn.Sequential(make()), weights))
    assert text.startswith("0 of 1 layers")
    assert re.search(f"PyTorch +{reason}", text)


def test_the_summary_groups_repeated_layers():
    model = nn.ModuleList(Block() for _ in range(3))
    assert "it has not been accelerated" in kyt.summary(model)
    last = kyt.summary(kyt.accelerate(model)).splitlines()[-1]
    assert last.split() == ["*.dense", "3", "Linear", "kernelyard", "linear", "+", "silu"]


@pytest.mark.parametrize("weights", ["int2", "pakced", True])
def test_other_weights_are_refused_before_any_change(weights):
    model = nn.Linear(64, 64)
    with pytest.raises(ValueError, match="expected one of None, 'packed'"):
        kyt.accelerate(model, weights)
    assert type(model) is nn.Linear


@pytest.mark.parametrize("function", [kyt.accelerate, kyt.summary])
def test_only_a_module_is_taken(function):
    with pytest.raises(TypeError, match=r"model is a dict; expected a torch\.nn\.Module"):
        function({})
