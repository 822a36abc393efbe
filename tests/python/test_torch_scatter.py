"""kernelyard.torch_scatter against plain loops: eager, scripted and compiled."""

import io
import itertools
import math
import random
import statistics

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import torchscript
from kernelyard import torch_scatter as ts

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")

INF = math.inf
DTYPES = [*ts.testing.dtypes, torch.int16, torch.int8]
SEGMENT_REDUCTIONS = ["sum", "add", "mean", "min", "max"]
CASES = 40

# References


def elements(shape):
    return itertools.product(*map(range, shape))


def replaced(values, dim, value):
    return (*values[:dim], value, *values[dim + 1 :])


def entry(index, at, dim):
    """Return what a broadcast index holds for the element `at`."""
    at = (at[dim],) if index.dim() == 1 else at[: index.dim()]
    return index[tuple(i % n for i, n in zip(at, index.shape, strict=True))].item()


def range_of(indptr, at):
    """Return the range that holds the element `at`, or None."""
    *rows, position = at[: indptr.dim()]
    row = indptr[tuple(i % n for i, n in zip(rows, indptr.shape[:-1], strict=True))].tolist()
    return next((i for i in range(len(row) - 1) if row[i] <= position < row[i + 1]), None)


def members(src, dim, size, slot_of):
    """Map each element of the result to its group, as {position along dim: value}."""
    groups = {at: {} for at in elements(replaced(src.shape, dim, size))}
    for at in elements(src.shape):
        if (slot := slot_of(at)) is not None:
            groups[replaced(at, dim, slot)][at[dim]] = src[at].item()
    return groups


def reduced(src, dim, size, slot_of, reduce, old=None, to_integer=math.floor):
    """Return what the function for `reduce` does."""
    result = src.new_empty(replaced(src.shape, dim, size))
    arg = torch.full(result.shape, src.size(dim))
    for at, group in members(src, dim, size, slot_of).items():
        start = [] if old is None else [old[at].item()]
        values = [*start, *group.values()]
        if reduce in ("min", "max"):
            value = {"min": min, "max": max}[reduce](values, default=0)
            if group and value not in start:
                arg[at] = next(position for position in group if group[position] == value)
        elif reduce == "mean":
            value = sum(values) / max(len(group), 1)
            value = value if src.is_floating_point() else to_integer(value)
        else:
            value = math.prod(values) if reduce == "mul" else sum(values)
        result[at] = torch.tensor(value).to(src.dtype) if type(value) is int else value
    return (result, arg) if reduce in ("min", "max") else result


# Random cases


class Draw(random.Random):
    def shape(self):
        return [self.choice([0, 1, 1, 2, 2, 2, 3, 3, 3, 5]) for _ in range(self.randint(1, 3))]

    def integers(self, shape, low, high, dtype=torch.int64):
        values = [self.randint(low, high) for _ in range(math.prod(shape))]
        tensor = torch.tensor(values, dtype=dtype).reshape(shape)
        return tensor if self.random() < 0.7 or len(shape) < 2 else tensor.mT.contiguous().mT

    def values(self, shape, dtype=None):
        """Small integers tie often, and their sums and products are exact in every type."""
        return self.integers(shape, -2, 2, dtype or self.choice(DTYPES))

    def broadcasting(self, shape):
        return [self.choice([1, length, length]) for length in shape]

    def index(self, shape, dim, size):
        rank = self.randint(1, len(shape))
        full = [shape[dim]] if rank == 1 else shape[:rank]
        index = self.integers(self.broadcasting(full), 0, size - 1)
        index = index.to(self.choice([torch.int32, torch.int64]))
        return index.expand(full) if self.random() < 0.3 else index

    def ascending(self, rows, length, high):
        return self.integers([*self.broadcasting(rows), length], 0, high).sort().values

    def scatter(self, dtype=None):
        shape, size = self.shape(), self.randint(1, 4)
        dim = self.randrange(len(shape))
        return self.values(shape, dtype), self.index(shape, dim, size), dim, size

    def out(self, src, dim, size):
        return (
            self.values(replaced(src.shape, dim, size), src.dtype) if self.random() < 0.5 else None
        )


def draws():
    return map(Draw, range(CASES))


def first(result):
    return result[0] if isinstance(result, tuple) else result


def check(function, arguments, out, expected, **keywords):
    out = None if out is None else out.clone()
    result = function(*arguments, out=out, **keywords)
    assert_close(result, expected)
    assert out is None or first(result) is out


# Values


@pytest.mark.parametrize("reduce", [*SEGMENT_REDUCTIONS, "mul"])
def test_scatter_is_the_plain_loop(reduce):
    for draw in draws():
        src, index, dim, size = draw.scatter()
        out = draw.out(src, dim, size)
        expected = reduced(src, dim, size, lambda at: entry(index, at, dim), reduce, out)  # noqa: B023
        call = src, index, draw.choice([dim, dim - src.dim()])
        check(getattr(ts, f"scatter_{reduce}"), call, out, expected, dim_size=size)
        check(ts.scatter, call, out, first(expected), dim_size=size, reduce=reduce)


@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
def test_segment_coo_is_the_plain_loop(reduce):
    for draw in draws():
        src, size = draw.values(draw.shape()), draw.randint(1, 4)
        dim = draw.randrange(src.dim())
        index, out = (
            draw.ascending(src.shape[:dim], src.size(dim), size - 1),
            draw.out(src, dim, size),
        )
        expected = reduced(src, dim, size, lambda at: entry(index, at, dim), reduce, out, int)  # noqa: B023
        check(getattr(ts, f"segment_{reduce}_coo"), (src, index), out, expected, dim_size=size)
        check(ts.segment_coo, (src, index), out, first(expected), dim_size=size, reduce=reduce)


@pytest.mark.parametrize("reduce", SEGMENT_REDUCTIONS)
def test_segment_csr_is_the_plain_loop_and_overwrites_out(reduce):
    for draw in draws():
        src, size = draw.values(draw.shape()), draw.randint(0, 4)
        dim = draw.randrange(src.dim())
        indptr, out = (
            draw.ascending(src.shape[:dim], size + 1, src.size(dim)),
            draw.out(src, dim, size),
        )
        expected = reduced(src, dim, size, lambda at: range_of(indptr, at), reduce, None, int)  # noqa: B023
        check(getattr(ts, f"segment_{reduce}_csr"), (src, indptr), out, expected)
        check(ts.segment_csr, (src, indptr), out, first(expected), reduce=reduce)


def test_gather_coo_is_the_plain_loop():
    for draw in draws():
        shape, count = [length + 1 for length in draw.shape()], draw.randint(0, 5)
        src, dim = draw.values(shape), draw.randrange(len(shape))
        index = draw.ascending(shape[:dim], count, shape[dim] - 1)
        expected = src.new_empty(replaced(shape, dim, count))
        for at in elements(expected.shape):
            expected[at] = src[replaced(at, dim, entry(index, at, dim))]
        check(ts.gather_coo, (src, index), draw.out(src, dim, count), expected)


def test_gather_csr_is_the_plain_loop_and_keeps_what_no_range_covers():
    for draw in draws():
        src = draw.values(draw.shape())
        dim = draw.randrange(src.dim())
        indptr, out = draw.ascending(src.shape[:dim], src.size(dim) + 1, 5), draw.out(src, dim, 5)
        count = max(indptr.flatten().tolist(), default=0)
        expected = src.new_zeros(replaced(src.shape, dim, count)) if out is None else out.clone()
        for at in elements(expected.shape):
            if (slot := range_of(indptr, at)) is not None:
                expected[at] = src[replaced(at, dim, slot)]
        check(ts.gather_csr, (src, indptr), out, expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_the_composites_follow_their_definitions(dtype):
    for draw in draws():
        src, index, dim, size = draw.scatter(dtype)
        softmax, log_softmax = torch.empty_like(src), torch.empty_like(src)
        old = draw.values(replaced(src.shape, dim, size), dtype)
        logsumexp, with_old, std, biased = (torch.zeros_like(old) for _ in range(4))
        for at, group in members(src, dim, size, lambda at: entry(index, at, dim)).items():  # noqa: B023
            total = sum(map(math.exp, group.values()))
            for position, value in group.items():
                softmax[replaced(at, dim, position)] = math.exp(value) / total
                log_softmax[replaced(at, dim, position)] = value - math.log(total)
            logsumexp[at], with_old[at] = math.log(total or 1), math.log(total + math.exp(old[at]))
            if len(group) > 1:
                std[at] = statistics.stdev(group.values())
                biased[at] = statistics.pstdev(group.values())
        call = src, index, dim
        assert_close(ts.scatter_softmax(*call), softmax)
        assert_close(ts.scatter_log_softmax(*call), log_softmax)
        check(ts.scatter_logsumexp, call, None, logsumexp, dim_size=size)
        check(ts.scatter_logsumexp, call, old, with_old)
        check(ts.scatter_std, call, None, std, dim_size=size)
        check(ts.scatter_std, call, torch.zeros_like(old), biased, unbiased=False)


@pytest.mark.parametrize(
    "group",
    [[1e30, 1e30], [-1e30, -2e30], [-INF, 3], [-INF, -INF], [INF, 1], [math.nan, 1]],
    ids=str,
)
def test_extreme_scores_give_what_pytorch_gives(group):
    src, index = torch.tensor([*group, 0.5]), torch.tensor([0, 0, 1])
    for name in ("softmax", "log_softmax", "logsumexp"):
        expected = [getattr(torch, name)(part, 0).reshape(-1) for part in src.split(2)]
        assert_close(
            getattr(ts, f"scatter_{name}")(src, index), torch.cat(expected), equal_nan=True
        )


def test_the_size_defaults_to_one_past_the_largest_index():
    assert ts.scatter_add(torch.ones(2), torch.tensor([3, 1])).tolist() == [0, 1, 0, 1]
    nothing, index = torch.ones(0, 3), torch.zeros(0, dtype=torch.int64)
    assert ts.scatter_max(nothing, index, 0)[1].shape == (0, 3)
    assert ts.segment_csr(nothing, index).shape == ts.gather_csr(nothing, index).shape == (0, 3)


def test_bool_and_complex_values_are_summed():
    index = torch.tensor([0, 0, 2])
    assert ts.scatter_add(torch.tensor([True, True, False]), index).tolist() == [True, False, False]
    assert ts.scatter_mean(torch.tensor([1j, 2 + 3j, 4]).conj(), index).tolist() == [1 - 2j, 0, 4]


def test_broadcast_lays_an_index_along_dim():
    index, like = torch.tensor([2, 0, 1]), torch.empty(2, 3, 4)
    assert_close(ts.utils.broadcast(index, like, -2), index[None, :, None].expand(2, 3, 4))


# Every function in every mode

INDEX, INDPTR = torch.tensor([0, 0, 1, 1, 1, 3]), torch.tensor([0, 2, 5, 5, 6])
NAMES = sorted(set(ts.__all__) - {"install"})


def example(name):
    """Return a source with no ties, and the other arguments."""
    rows = 4 if name.startswith("gather") else 6
    src = torch.randn(rows, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    return src, (INDEX, 0) if "scatter" in name else (INDPTR if "csr" in name else INDEX,)


@pytest.mark.parametrize("name", NAMES)
def test_derivatives_match_finite_differences(name):
    function, (src, rest) = getattr(ts, name), example(name)
    inputs = [src.requires_grad_()]
    if "softmax" not in name:
        inputs.append(first(function(src, *rest)).detach().abs().add(0.25).requires_grad_())

    def run(src, old=None):
        new = first(function(src, *rest))
        return new if old is None else (new, first(function(src, *rest, out=old.clone())))

    assert gradcheck(run, inputs, check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    assert gradgradcheck(run, inputs, fast_mode=True)


def test_only_the_first_winner_of_a_tie_gets_the_gradient():
    src = torch.tensor([1.0, 1, 0, 2, 2, 5], requires_grad=True)
    for best in (ts.scatter(src, INDEX, reduce="max"), ts.segment_max_csr(src, INDPTR)[0]):
        assert torch.autograd.grad(best.sum(), src)[0].tolist() == [1, 0, 0, 1, 0, 1]


def test_a_constant_group_has_no_deviation_and_no_gradient():
    src = torch.ones(6, requires_grad=True)
    assert torch.autograd.grad(ts.scatter_std(src, INDEX).sum(), src)[0].tolist() == [0] * 6


def test_writing_out_is_seen_by_autograd():
    weight, out = torch.ones(4, requires_grad=True), torch.zeros(4)
    loss = (weight * out).sum()
    ts.scatter_add(torch.ones(6), INDEX, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@torchscript.needed
@pytest.mark.parametrize("name", NAMES)
def test_torchscript_gives_the_same(name):
    function, (src, rest) = getattr(ts, name), example(name)
    scripted, expected = torch.jit.script(function), function(src, *rest)
    for _ in range(3):  # the third call runs the optimised graph
        assert_close(scripted(src, *rest), expected)
    if "softmax" not in name:
        out = torch.ones_like(first(expected))
        expected = function(src, *rest, out=out.clone())
        assert_close(scripted(src, *rest, out=out), expected)
        assert_close(out, first(expected))


class Pool(torch.nn.Module):
    def forward(self, src, index, indptr):
        return ts.scatter(src, index, 0, reduce="max"), ts.segment_csr(src, indptr)


@torchscript.needed
def test_a_scripted_module_is_saved_and_keeps_its_gradients():
    saved, src = io.BytesIO(), example("scatter")[0].requires_grad_()
    torch.jit.save(torch.jit.script(Pool()), saved)
    loaded = torch.jit.load(io.BytesIO(saved.getvalue()))
    assert_close(loaded(src, INDEX, INDPTR), Pool()(src, INDEX, INDPTR))
    assert gradcheck(loaded, (src, INDEX, INDPTR))


def check_compiled(program, src, **options):
    results = []
    for run in (program, torch.compile(program, fullgraph=True, **options)):
        outputs = run(src.requires_grad_())
        loss = sum(first(output).square().sum() for output in outputs)
        results.append((outputs, torch.autograd.grad(loss, src)))
    assert_close(*results)


def test_each_family_traces_whole_with_sizes_from_the_data():
    names = ["scatter_logsumexp", "scatter_std", "segment_min_coo", "gather_csr"]
    calls = [(getattr(ts, name), *example(name)) for name in names]

    def program(src):
        return [function(src[: len(like)], *rest) for function, like, rest in calls]

    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        check_compiled(program, example("scatter")[0], backend="aot_eager")


def test_an_exported_program_takes_its_size_from_the_data():
    src, index = example("scatter")[0], INDEX.flip(0)
    exported = torch.export.export(Pool(), (src, INDEX, INDPTR)).module()
    assert_close(exported(src, index, INDPTR), Pool()(src, index, INDPTR))


def test_inductor_gives_the_same_and_raises_for_bad_pointers():
    indptr = INDPTR.clone()

    def program(src):
        out = ts.scatter_add(src, INDEX, 0, src[:4].clone())
        return out, ts.scatter_max(src, INDEX, 0, dim_size=5), ts.segment_mean_csr(src, indptr)

    src = example("scatter")[0]
    check_compiled(program, src)
    indptr[3] = 4
    with pytest.raises(ValueError, match=r"indptr\[3\] is 4"):
        torch.compile(program, fullgraph=True)(src)


# Errors


@pytest.mark.parametrize("name", [name for name in NAMES if "softmax" not in name])
@pytest.mark.parametrize("bad", [-1, 9])
def test_a_bad_entry_is_named_and_nothing_is_written(name, bad):
    function, (src, (index, *rest)) = getattr(ts, name), example(name)
    out = torch.full_like(first(function(src, index, *rest)), 7)
    with pytest.raises(IndexError, match=rf"\[3\] is {bad}"):
        function(src, index.index_fill(0, torch.tensor(3), bad), *rest, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ts.segment_csr(x, torch.tensor([[0, 6], [4, 3]])), ValueError, r"\[1, 1\] is 3"),
        (lambda x: ts.segment_csr(x, torch.tensor([[0.0, 6]])), TypeError, "indptr has type"),
        (lambda x: ts.gather_csr(x, INDPTR), ValueError, "5 pointers; expected 3"),
        (lambda x: ts.scatter(x, -1 - INDEX), IndexError, r"\[0\] is -1"),
        (lambda x: ts.scatter(x, INDEX, 0), ValueError, "6 entries along dim 0; src has 2"),
        (lambda x: ts.scatter(x, INDEX.repeat(3, 1)), ValueError, "length 3 on axis 0"),
        (lambda x: ts.scatter(x, INDEX, 2), IndexError, "dim is 2"),
        (lambda x: ts.scatter(x, INDEX, dim_size=-1), ValueError, "dim_size is -1"),
        (lambda x: ts.scatter(x[:1], INDEX, out=x.clone()), ValueError, r"expected \[1, 6\]"),
        (lambda x: ts.scatter(x, INDEX, out=x.double()), TypeError, "out has type"),
        (lambda x: ts.scatter(x, INDEX, reduce="any"), ValueError, "reduce is 'any'"),
        (lambda x: ts.segment_coo(x, INDEX[None], reduce="mul"), ValueError, "reduce is 'mul'"),
        (lambda x: ts.segment_coo(x, INDEX[None, None]), ValueError, "index is 3-D"),
        (lambda x: ts.scatter_softmax(x.long(), INDEX), ValueError, "expected a floating type"),
    ],
)  # fmt: skip
def test_a_mistake_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 6))


# Importing


def test_install_gives_the_package_and_its_modules_their_other_names(run_python):
    printed = run_python("""
        import importlib.util, sys, types
        import kernelyard
        assert "torch" not in sys.modules
        from kernelyard import torch_scatter as ours

        sys.modules["torch_scatter"] = types.ModuleType("torch_scatter")
        try:
            ours.install()
        except ImportError as error:
            print(error)
        del sys.modules["torch_scatter"]
        ours.install()
        ours.install()

        import torch_scatter
        from torch_scatter.composite.softmax import scatter_softmax
        from torch_scatter.scatter import scatter
        from torch_scatter.utils import broadcast
        assert torch_scatter is ours and importlib.util.find_spec("torch_scatter")
        assert (scatter, scatter_softmax) == (ours.scatter, ours.scatter_softmax)
        print(torch_scatter.__version__)
    """)
    assert "already imported" in printed
    assert printed.endswith("2.1.2")
