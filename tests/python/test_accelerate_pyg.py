"""PyG's layers, accelerated, against the same layers unchanged."""

import copy
import pickle
import re
import weakref

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import kernelyard as ky
import kernelyard.torch as kyt
import torchscript
from kernelyard.torch._accelerate import _rule
from kernelyard.torch._accelerate._pyg import _adjacency, _graphs

gnn = torchscript.import_pyg()

NODES, EDGES, WIDTH = 60, 700, 12
FLOWS = "source_to_target", "target_to_source"
REUSES = _adjacency._PASSES_BEFORE_PACKING + 2

LAYERS = {
    "gcn": lambda **options: gnn.GCNConv(WIDTH, 8, **options),
    "sage": lambda **options: gnn.SAGEConv(WIDTH, 8, **options),
    "gin": lambda **options: gnn.GINConv(nn.Linear(WIDTH, 8), **options),
    "gat": lambda **options: gnn.GATConv(WIDTH, 8, heads=2, **options),
    "graph": lambda **options: gnn.GraphConv(WIDTH, 8, **options),
}
each_layer = pytest.mark.parametrize("kind", LAYERS)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def x(_seed):
    return torch.randn(NODES, WIDTH, requires_grad=True)


@pytest.fixture
def edges(_seed):
    """With loops, repeated edges, and nodes that have none."""
    return torch.randint(NODES - 3, (2, EDGES))


@pytest.fixture
def packings(monkeypatch):
    made, pack = [], ky._native.pack_index
    monkeypatch.setattr(ky._native, "pack_index", lambda *args: made.append(1) or pack(*args))
    return made


def our_calls(op="scatter"):
    return sum(row["calls"] for row in ky.report().to_dict()["choices"] if row["op"] == op)


def twins(layer):
    return layer, kyt.accelerate(copy.deepcopy(layer))


def results(layer, *arguments, **keywords):
    """Return the output and every gradient."""
    torch.manual_seed(1)
    out = layer(*arguments, **keywords)
    given = [t for a in arguments for t in (a if isinstance(a, tuple) else (a,)) if t is not None]
    leaves = [t for t in (*given, *layer.parameters()) if t.requires_grad]
    return out, *torch.autograd.grad(out, leaves, torch.randn_like(out), allow_unused=True)


def assert_agree(plain, fast, *arguments, **keywords):
    expected, found = (results(layer, *arguments, **keywords) for layer in (plain, fast))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def is_fused(layer, *arguments):
    """Tell whether autograd's graph has our product, and no tensor with a row for each edge."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: saved.append(t.numel()) or t, lambda t: t
    ):
        out = layer(*arguments)

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            saved.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    with Sizes():  # a gather's gradient would be this large
        out.sum().backward()
    return max(saved) < EDGES * 8


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {"flow": flow}) for kind in LAYERS for flow in FLOWS),
        ("gcn", {"improved": True, "bias": False}),
        ("gcn", {"cached": True}),
        ("gcn", {"normalize": False}),
        ("gcn", {"add_self_loops": False}),
        ("gcn", {"aggr": "mean"}),
        ("sage", {"aggr": "sum", "project": True, "normalize": True}),
        ("gin", {"train_eps": True}),
        ("gin", {"eps": 0.3}),
        ("gat", {"concat": False, "residual": True, "negative_slope": 0.5}),
        ("gat", {"add_self_loops": False, "dropout": 0.4}),
        ("gat", {"dropout": 0.4}),
    ],
    ids=str,
)  # fmt: skip
def test_a_layer_runs_fused_and_agrees(kind, options, x, edges):
    plain, fast = twins(LAYERS[kind](**options))
    assert_agree(plain, fast, x, edges)
    assert is_fused(fast, x, edges)
    assert not is_fused(plain, x, edges)


@each_layer
def test_other_types_and_layouts(kind, x, edges):
    plain, fast = twins(LAYERS[kind]().double())
    assert_agree(plain, fast, x.double().t().contiguous().t(), edges.t().contiguous().t())
    assert_agree(plain, fast, x.double(), edges[:, :0])
    assert torch.equal(fast(x.double(), edges.int()), fast(x.double(), edges))


@pytest.mark.parametrize("aggr", ["min", "max"])
@pytest.mark.parametrize("layer", [gnn.SAGEConv, gnn.EdgeConv], ids=["fused", "aggregated"])
def test_ties_share_a_gradient_as_in_pyg(layer, aggr, x, edges):
    arguments = (WIDTH, 8) if layer is gnn.SAGEConv else (nn.Identity(),)
    assert_agree(*twins(layer(*arguments, aggr=aggr)), (x / 2).round(), edges)


@pytest.mark.parametrize("learnt", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("gcn", {}), ("gcn", {"improved": True}), ("graph", {}), ("graph", {"aggr": "mean"}),
     ("graph", {"aggr": "max"})],
    ids=str,
)  # fmt: skip
def test_edge_weights(kind, options, learnt, x, edges):
    plain, fast = twins(LAYERS[kind](**options))
    weight = torch.rand(EDGES, requires_grad=learnt)
    for _ in range(REUSES):
        assert_agree(plain, fast, x, edges, weight)
    weight.data[:50] = 3
    assert_agree(plain, fast, x, edges, weight)
    assert_agree(plain, fast, x, edges)


@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("layer", [gnn.SAGEConv, gnn.GATConv, gnn.GraphConv])
def test_bipartite_inputs(layer, flow, x, edges):
    plain, fast = twins(layer((WIDTH, 5), 8, flow=flow))
    targets = NODES if flow == "target_to_source" else 20
    edges[1] %= targets
    pair = x, torch.randn(targets, 5, requires_grad=True)
    assert_agree(plain, fast, pair, edges)
    assert_agree(plain, fast, (x, None), edges, size=(NODES, targets))
    assert flow == "target_to_source" or is_fused(fast, pair, edges)
    with pytest.raises(ValueError, match="expected size"):
        fast(pair, edges, size=(NODES + 1, targets))


def test_attention_with_edge_features_and_returned_weights(x, edges):
    plain, fast = twins(LAYERS["gat"](edge_dim=3))
    assert_agree(plain, fast, x, edges, torch.randn(EDGES, 3, requires_grad=True))
    found, expected = (net(x, edges, return_attention_weights=True) for net in (fast, plain))
    torch.testing.assert_close(found, expected)


@each_layer
def test_only_a_reused_graph_is_packed_and_no_bit_changes(kind, x, edges, packings):
    fast = kyt.accelerate(LAYERS[kind]())
    first = results(fast, x, edges)
    for _ in range(REUSES):
        results(fast, x, edges.clone())
    assert not packings
    for _ in range(2 * REUSES):
        assert all(map(torch.equal, results(fast, x, edges), first))
    assert len(packings) == 2  # the graph and its transpose


@each_layer
def test_an_edit_that_moves_no_version_counter_is_seen(kind, x, edges):
    plain, fast = twins(LAYERS[kind]())
    for edit in (edges.data, edges.numpy()):
        for _ in range(REUSES):
            results(fast, x, edges)
        edit[1, -1] += 1
        assert_agree(plain, fast, x, edges)


def test_a_graph_is_forgotten_with_its_tensor(x):
    edges = torch.randint(NODES, (2, EDGES))
    kyt.accelerate(LAYERS["gcn"]())(x, edges)
    graph = weakref.ref(_graphs.find(edges))
    del edges
    assert graph() is None


@each_layer
def test_a_graph_first_seen_in_inference_mode_can_be_trained_on(kind, x, edges):
    plain, fast = twins(LAYERS[kind]())
    with torch.inference_mode():
        torch.testing.assert_close(fast(x, edges), plain(x, edges))
    assert_agree(plain, fast, x, edges)


@each_layer
@pytest.mark.parametrize(("row", "node"), [(0, NODES), (1, NODES), (1, -1)])
def test_a_bad_index_is_named_by_its_position(kind, row, node, x, edges):
    edges[row, 421] = node
    with pytest.raises(IndexError, match=re.escape(f"edge_index[{row}, 421] is {node}")):
        kyt.accelerate(LAYERS[kind]())(x, edges)


@pytest.mark.parametrize(("row", "error"), [(0, IndexError), (1, ValueError)])
def test_so_it_is_in_any_other_layer(row, error, x, edges):
    edges[row, 421] = NODES
    with pytest.raises(error, match="421"):
        kyt.accelerate(gnn.SimpleConv())(x, edges)


@each_layer
def test_second_derivatives_and_batched_gradients(kind, x, edges):
    def derivatives(layer):
        out = layer(x, edges)
        seeds = torch.linspace(-1, 1, 3 * out.numel()).view(3, *out.shape)
        rows = torch.func.vmap(lambda v: torch.autograd.grad(out, x, v, retain_graph=True))(seeds)
        (slope,) = torch.autograd.grad(out.square().mean(), x, create_graph=True)
        return rows, torch.autograd.grad(slope.square().sum(), x)

    plain, fast = twins(LAYERS[kind]())
    torch.testing.assert_close(derivatives(fast), derivatives(plain), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gnn.GATv2Conv(WIDTH, 8, heads=2),
        lambda: gnn.TransformerConv(WIDTH, 8),
        lambda: gnn.SAGEConv(WIDTH, 8, aggr="std"),
        lambda: gnn.GENConv(WIDTH, WIDTH),
        lambda: gnn.APPNP(2, 0.1),
    ],
)
def test_any_other_layer_gets_our_aggregation(make, x, edges):
    plain, fast = twins(make().double())
    assert_agree(plain, fast, x.double(), edges)
    before = our_calls()
    fast(x.double(), edges)
    assert our_calls() > before


class Squaring(gnn.GCNConv):
    def message(self, x_j, edge_weight):
        return edge_weight.view(-1, 1) * x_j.square()


class Doubling(gnn.GCNConv):
    def forward(self, x, edge_index):
        return 2 * super().forward(x, edge_index)


class Reversing(gnn.GCNConv):
    def propagate(self, edge_index, **keywords):
        return super().propagate(edge_index.flip(0), **keywords)


@pytest.mark.parametrize(
    ("cls", "fuses"), [(Squaring, False), (Doubling, True), (Reversing, False)]
)
def test_a_subclass_keeps_its_own_methods(cls, fuses, x, edges):
    plain, fast = twins(cls(WIDTH, 8))
    assert_agree(plain, fast, x, edges)
    assert ("fused message passing" in kyt.summary(fast)) == fuses


@each_layer
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.register_message_forward_hook(lambda _, inputs, out: out.tanh()),
        lambda layer: layer.register_aggregate_forward_hook(lambda _, inputs, out: -out),
        lambda layer: layer.register_propagate_forward_hook(lambda _, inputs, out: -out),
        lambda layer: layer.register_edge_update_forward_hook(lambda _, inputs, out: -out),
        lambda layer: layer.aggr_module.register_forward_hook(lambda _, inputs, out: -out),
        lambda layer: setattr(layer, "update", torch.tanh),
    ],
    ids=["message", "aggregate", "propagate", "edge_update", "aggr_module", "attribute"],
)
def test_hooks_take_effect(kind, change, x, edges):
    plain, fast = twins(LAYERS[kind]())
    change(plain), change(fast)
    assert_agree(plain, fast, x, edges)


@each_layer
def test_explain_mode_masks_edges_and_fusing_resumes_after_it(kind, x, edges):
    from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

    (plain, fast), mask = twins(LAYERS[kind]()), torch.randn(EDGES)
    for layer in (plain, fast):
        set_masks(layer, mask, edges)
    assert_agree(plain, fast, x, edges)
    clear_masks(fast)
    assert is_fused(fast, x, edges)


@each_layer
def test_copies_stay_fused_and_state_dicts_are_unchanged(kind, x, edges):
    plain, fast = twins(LAYERS[kind]())
    torch.testing.assert_close(fast.state_dict(), plain.state_dict(), rtol=0, atol=0)
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert_agree(plain, twin, x, edges)
        assert is_fused(twin, x, edges)


def test_a_pickle_runs_fused_in_a_new_process_and_pyg_is_optional(run_python, tmp_path, x, edges):
    fast = kyt.accelerate(LAYERS["sage"]())
    torch.save((fast, x, edges, fast(x, edges)), tmp_path / "saved.pt")
    printed = run_python("""
        import sys, torch, kernelyard.torch as kyt
        kyt.accelerate(torch.nn.Linear(64, 64))
        assert "torch_geometric" not in sys.modules
        layer, x, edges, expected = torch.load("saved.pt", weights_only=False)
        assert torch.equal(layer(x, edges), expected)
        print(type(layer).propagate.__qualname__)
    """)
    assert printed == "Fused.propagate"


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
@each_layer
def test_what_we_do_not_take_has_pygs_bits(kind, x, edges):
    plain, fast = twins(LAYERS[kind]())
    with torch.autocast("cpu"):
        assert torch.equal(fast(x, edges), plain(x, edges))
    if kind != "gat":
        matrix = (torch.rand(NODES, NODES) < 0.1).float().to_sparse_csr()
        assert torch.equal(fast(x, matrix), plain(x, matrix))
        assert torch.equal(fast(x.expand(2, -1, -1), edges), plain(x.expand(2, -1, -1), edges))
    assert torch.equal(fast.bfloat16()(x.bfloat16(), edges), plain.bfloat16()(x.bfloat16(), edges))


@pytest.mark.parametrize("kind", ["gcn", "gat"])
def test_the_compiler_gets_pygs_own_program(kind, x, edges):
    plain, fast = twins(LAYERS[kind](add_self_loops=False))
    compiled = torch.compile(fast, backend="eager", fullgraph=True)
    assert torch.equal(compiled(x, edges), plain(x, edges))


@torchscript.needed
def test_torchscript_gets_a_plain_layer(x, edges):
    plain, fast = twins(LAYERS["sage"]())
    torch.testing.assert_close(torch.jit.script(fast)(x, edges), plain(x, edges))


def test_a_heterogeneous_model(x, edges):
    types = ("a", "to", "b"), ("b", "to", "a")
    plain, fast = twins(gnn.HeteroConv({key: gnn.SAGEConv(WIDTH, 8) for key in types}))
    inputs = {"a": x, "b": -x}, dict(zip(types, (edges, edges.flip(0)), strict=True))
    torch.testing.assert_close(fast(*inputs), plain(*inputs))


@pytest.mark.parametrize("weights", [None, "packed"])
def test_pygs_linear_takes_the_route_of_linear_layers(weights):
    if obstacle := _rule.obstacle_of_type(torch.float32):
        pytest.skip(obstacle)
    plain, x = gnn.Linear(512, 1024), torch.randn(8, 512)
    fast = kyt.accelerate(copy.deepcopy(plain), weights)
    fast.load_state_dict(fast.state_dict())
    before = our_calls("gemm")
    torch.testing.assert_close(fast(x), plain(x))
    assert our_calls("gemm") > before
    assert ("packed" in kyt.summary(fast)) == (weights == "packed")


def test_summary(x, edges):
    model = kyt.accelerate(nn.ModuleList([gnn.GCNConv(-1, 64), gnn.GATv2Conv(4, 4)]))
    text = kyt.summary(model)
    for row in (
        "GCNConv +kernelyard +fused",
        "GATv2Conv +kernelyard +gather",
        "PyTorch +it is lazy",
    ):
        assert re.search(row, text)
    assert model[0](x, edges).shape == (NODES, 64)
