"""kernelyard.torch under forward mode and torch.func, against the same calls written in PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from torch import func
from torch.autograd import forward_ad, gradcheck

import kernelyard.torch as kyt
from scatter_cases import cases
from test_torch import INDEX, SRC_INDEX, differentiable

GRID = torch.tensor([[2, 0], [2, 1], [2, 0]])
PACKED = kyt.pack_index(INDEX, 4, SRC_INDEX)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def by_slots(start, updates, combine):
    slots = list(start)
    for slot, update in zip(INDEX.tolist(), updates, strict=True):
        slots[slot] = combine(slots[slot], update)
    return torch.stack(slots)


def fused(reduce, combine):
    return (
        lambda u, x, w: kyt.scatter(u, PACKED, x, reduce=reduce, weight=w),
        lambda u, x, w: by_slots(u, x[SRC_INDEX] * w[:, None], combine),
        [(4, 2), (5, 2), (6,)],
    )


def in_place(u, x):
    result = u * x[0]
    kyt.scatter_(result[1:], INDEX, x)
    return result


def with_arg(x):
    arg = torch.zeros_like(x[:3], dtype=torch.int64)
    return kyt.aggregate(x, INDEX, 3, reduce="max", arg=arg) + arg


def without_arg(x):
    best, arg = torch.where(torch.arange(3)[:, None] == INDEX, x, -torch.inf).max(1)
    return best + arg


def product(activation, *shapes):
    apply = getattr(torch.nn.functional, activation) if activation else lambda x: x
    return (
        lambda a, b, bias: kyt.matmul(a, b, alpha=2, bias=bias, activation=activation),
        lambda a, b, bias: apply(2 * (a @ b) + bias),
        shapes,
    )


# Ours, PyTorch's, and the shapes of the arguments.
CALLS = {
    "add": fused("add", torch.add),
    "mul": fused("mul", torch.mul),
    "max": fused("max", torch.maximum),
    "assign": fused("assign", lambda _, update: update),
    "mean": (
        lambda x: kyt.aggregate(x, INDEX, 3, axis=-1, reduce="mean"),
        lambda x: x @ torch.eye(3).double()[INDEX] / INDEX.bincount(),
        [(2, 6)],
    ),
    "heads": (
        lambda x, w: kyt.aggregate(x, PACKED, weight=w),
        lambda x, w: by_slots(
            torch.zeros(4, 2, 2), x[SRC_INDEX] * w[..., None], torch.add
        ).double(),
        [(5, 2, 2), (6, 2)],
    ),
    "elements": (
        lambda u, x: kyt.scatter(u, GRID, x),
        lambda u, x: u.scatter_add(0, GRID, x.expand(3, 2)),
        [(4, 3), (2,)],
    ),
    "in-place": (in_place, lambda u, x: (u * x[0]).index_add(0, INDEX + 1, x), [(4,), (6,)]),
    "arg": (with_arg, without_arg, [(6,)]),
    "gather": (lambda x: kyt.gather(x, INDEX, 1), lambda x: x[:, INDEX], [(2, 3)]),
    "gather_dot": (
        lambda a, b: kyt.gather_dot(a, INDEX, b, SRC_INDEX),
        lambda a, b: (a[INDEX] * b[SRC_INDEX]).sum(-1),
        [(3, 2, 2), (5, 2, 2)],
    ),
    "matmul": product(None, (2, 2, 3), (3, 2), (2,)),
    "gelu": product("gelu", (3,), (2, 3, 2), (2, 1)),
    "silu": product("silu", (2, 3), (3,), (2,)),
    "tanh": product("tanh", (3,), (3,), ()),
    "relu6": product("relu6", (2, 3), (3, 2), ()),
}
each_call = pytest.mark.parametrize(("ours", "theirs", "shapes"), CALLS.values(), ids=CALLS)


@each_call
@pytest.mark.parametrize(
    "transforms",
    [*itertools.product([func.jacfwd, func.jacrev], repeat=2)],
    ids=lambda pair: "-".join(transform.__name__ for transform in pair),
)
def test_first_and_second_derivatives_in_each_mode(ours, theirs, shapes, transforms):
    inputs, functions = [torch.randn(shape).double() for shape in shapes], (ours, theirs)
    for transform in transforms:
        functions = [transform(function, tuple(range(len(inputs)))) for function in functions]
        torch.testing.assert_close(*(function(*inputs) for function in functions))


@each_call
def test_one_dual_argument_at_a_time(ours, theirs, shapes):
    for position, shape in enumerate(shapes):
        inputs = [torch.randn(shape).double() for shape in shapes]
        with forward_ad.dual_level():
            inputs[position] = forward_ad.make_dual(inputs[position], torch.randn(shape).double())
            torch.testing.assert_close(
                *(tuple(forward_ad.unpack_dual(f(*inputs))) for f in (ours, theirs))
            )


@each_call
def test_any_arguments_may_be_batched_under_gradients(ours, theirs, shapes):
    def with_gradients(function):
        total = func.grad_and_value(lambda *x: function(*x).sin().sum(), tuple(range(len(shapes))))
        return lambda *x: (function(*x), total(*x))

    for axes in set(itertools.product([None, -1], repeat=len(shapes))) - {(None,) * len(shapes)}:
        inputs = [
            torch.randn(shape if axis is None else (*shape, 3)).double()
            for shape, axis in zip(shapes, axes, strict=True)
        ]
        torch.testing.assert_close(
            *(func.vmap(with_gradients(f), axes)(*inputs) for f in (ours, theirs))
        )


@pytest.mark.parametrize(
    "call",
    [
        lambda x, index: kyt.aggregate(x, index, 3, reduce="max", out_of_range="skip"),
        lambda x, index: kyt.aggregate(x.T, index, 3, axis=1, out_of_range="wrap"),
        lambda x, index: kyt.aggregate(x, index, 3, src_index=index, out_of_range="skip"),
        lambda x, index: kyt.gather(x, index.view(3, 2), out_of_range="skip"),
        lambda x, index: kyt.gather_dot(x, index, x, index.flip(0), out_of_range="wrap"),
    ],
)
def test_each_sample_may_have_its_own_index(call):
    x, indices = torch.randn(6, 2), torch.randint(-1, 3, (4, 6))
    expected = torch.stack([call(x, index) for index in indices])
    torch.testing.assert_close(func.vmap(call, (None, 0))(x, indices), expected)
    assert func.vmap(call, (None, 0))(x, indices[:0]).shape == expected[:0].shape


@given(cases(types=(np.float64,), small=True))
def test_scatter_passes_gradcheck_forwards_in_every_form(case):
    call, _, inputs = differentiable(case)
    assert gradcheck(call, inputs, fast_mode=True, check_forward_ad=True, check_backward_ad=False)


def test_the_registered_operators_carry_tangents_when_compiled_too():
    def tangent(x):
        return func.jvp(lambda x: torch.ops.kernelyard.gather(x, INDEX, 0, "error"), (x,), (x,))[1]

    x = torch.randn(3)
    for function in (tangent, torch.compile(tangent, backend="aot_eager", fullgraph=True)):
        torch.testing.assert_close(function(x), x[INDEX])
