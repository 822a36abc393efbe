"""How each kind of array is taken, converted or refused."""

import array
import ctypes
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

import kernelyard as ky


class Versioned:
    """An array that offers only DLPack."""

    def __init__(self, data):
        self.data = data

    def __dlpack__(self, **keywords):
        return self.data.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.data.__dlpack_device__()


class Unversioned(Versioned):
    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()


class WithoutExchangeApi(torch.Tensor):
    """Takes the path of every tensor before PyTorch 2.10."""

    __dlpack_c_exchange_api__ = None


def read_only(data):
    data.flags.writeable = False
    return data


def copies():
    return sum(copy["count"] for copy in ky.report().to_dict()["copies"])


WRITABLE = {
    "numpy": lambda data: data,
    "torch": torch.from_numpy,
    "older-torch": lambda data: torch.from_numpy(data).as_subclass(WithoutExchangeApi),
    "dlpack": Versioned,
    "memoryview": memoryview,
    "ctypes": np.ctypeslib.as_ctypes,
}
READ_ONLY = {
    "read-only-numpy": read_only,
    "read-only-dlpack": lambda data: Versioned(read_only(data)),
    "unversioned-dlpack": Unversioned,
    "jax": jnp.asarray,
}


@pytest.mark.parametrize("wrap", WRITABLE.values(), ids=WRITABLE)
def test_a_target_is_written_in_place(wrap):
    data = np.zeros((3, 2), "f4")
    target = wrap(data)
    assert ky.scatter_add(target, np.array([2, 2]), np.ones((2, 2), "f4")) is target
    assert data.tolist() == [[0, 0], [0, 0], [2, 2]]


@pytest.mark.parametrize("wrap", (WRITABLE | READ_ONLY).values(), ids=WRITABLE | READ_ONLY)
def test_inputs_are_neither_copied_nor_kept(wrap):
    index, src = wrap(np.array([2, 0, 2], "i4")), wrap(np.array([1, 2, 3], "f4"))
    before = copies(), sys.getrefcount(src)
    assert ky.scatter_add(np.zeros(3, "f4"), index, src).tolist() == [2, 0, 4]
    assert (copies(), sys.getrefcount(src)) == before


@pytest.mark.parametrize("name", READ_ONLY)
def test_a_read_only_target_is_refused_with_the_reason(name):
    with pytest.raises(
        ValueError, match="target is " + ("a JAX" if name == "jax" else "read-only")
    ):
        ky.scatter_add(READ_ONLY[name](np.zeros(3, "f4")), [0], 1)


def test_a_new_result_is_of_the_first_arguments_kind():
    data = np.eye(2, dtype="f4")
    for first, kind in [
        (data, np.ndarray),
        (torch.from_numpy(data), torch.Tensor),
        (jnp.asarray(data), jax.Array),
        (memoryview(data), np.ndarray),
    ]:
        for result in (ky.matmul(first, torch.eye(2)), ky.gather(first, [0, 1])):
            assert isinstance(result, kind)
            np.testing.assert_array_equal(result, data, strict=True)


def test_bfloat16_passes_between_libraries_without_a_copy():
    data = np.array([[1, 2], [3, 4]], ml_dtypes.bfloat16)
    before = copies()
    assert ky.matmul(data.T, torch.eye(2, dtype=torch.bfloat16)).tolist() == data.T.tolist()
    result = ky.matmul(jnp.asarray(data), data)
    assert (result.dtype, result.tolist()) == (jnp.bfloat16, [[7, 10], [15, 22]])
    assert ky.scatter_add(data, np.array([1]), 0.5).tolist() == [[1, 2], [3.5, 4.5]]
    assert copies() == before


@pytest.mark.parametrize(
    ("index", "reason"),
    [
        ([2, 0, 2], "list"),
        (np.array([2, 0, 2], "u1"), "uint8"),
        (np.array([2, 0, 2], ">i8"), ">i8"),
        (torch.tensor([2, 0, 2], dtype=torch.int16), "int16"),
        (array.array("H", [2, 0, 2]), "uint16"),
    ],
)
def test_other_indices_are_converted_and_reported(index, reason):
    assert ky.scatter_add(np.zeros(3), index, 1).tolist() == [1, 0, 2]
    (copy,) = (
        copy
        for copy in ky.report().to_dict()["copies"]
        if f" {reason} " in copy["reason"]
        and copy["op"] == "scatter"
        and copy["argument"] == "index"
    )
    assert copy["bytes"] >= 24


def test_an_empty_list_is_an_index():
    assert ky.gather(np.ones((3, 2)), []).shape == (0, 2)


def test_a_huge_unsigned_index_does_not_wrap():
    with pytest.raises(IndexError):
        ky.gather(np.ones(3), np.array([2**64 - 1], "u8"), out_of_range="wrap")


def test_numbers_take_the_targets_type_unless_that_loses_them():
    assert ky.scatter_add(np.zeros(1, "i8"), [0], 2**62 + 1)[0] == 2**62 + 1
    assert ky.scatter_add(torch.zeros(1, dtype=torch.float16), [0, 0], np.float64(0.5))[0] == 1
    for number in (0.5, 2**31, [float("nan")], 1j):
        with pytest.raises(TypeError, match="int32"):
            ky.scatter_add(np.zeros(1, "i4"), [0], number)


def test_a_field_with_odd_strides_is_copied_as_input_and_refused_as_output():
    field = np.ones(3, [("flag", "u1"), ("value", "f4")])["value"]
    assert ky.gather(field, [0, 2]).tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"target has strides of \(5,\) bytes"):
        ky.scatter_add(field, [0], 1)


def test_unaligned_memory_is_used_in_place():
    target = np.frombuffer(bytearray(33), "f8", offset=1)
    assert ky.scatter_add(target, [3], 2).tolist() == [0, 0, 0, 2]


@pytest.mark.parametrize(
    "view",
    [
        lambda z: z.conj().imag,
        lambda z: z[:1].conj().imag,
        lambda z: z.conj().imag[:, None],
        lambda z: z.conj().imag.as_strided((2,), (1,)),
    ],
)
def test_a_lazily_negated_tensor_is_read_with_its_sign(view):
    negated = view(torch.tensor([3 + 1j, 4 + 2j]))
    assert ky.gather(negated, [0]).flatten().tolist() == [-1]
    assert ky.to_device(negated, "cpu").numpy().flat[0] == -1
    with pytest.raises(ValueError, match="negated"):
        ky.scatter_add(negated, [0], 1)


class Metres(np.ndarray):
    def __array_ufunc__(self, *arguments, **keywords):
        return NotImplemented


class LazilyMasked:
    def __array__(self, dtype=None, copy=None):
        return np.ma.array([0, 1], mask=[0, 1])


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: np.ma.array([0, 1], mask=[0, 1]), "masked array"),
        (lambda: np.ma.array([0, 1], "i2", mask=[0, 1]), "masked array"),
        (lambda: [0, np.ma.masked], "masked array"),
        (lambda: [np.ma.array([0, 1], mask=[0, 1])], "masked array"),
        (LazilyMasked, "masked array"),
        (lambda: np.arange(2).view(Metres), "Metres"),
        (lambda: torch.masked.masked_tensor(torch.arange(2), torch.arange(2) > 0), "MaskedTensor"),
    ],
)
def test_an_array_that_means_more_than_its_elements_is_refused_by_name(make, name):
    target = np.zeros(2, np.int64)
    for argument, arguments in {"src": ([0, 1], make()), "index": (make(), 1)}.items():
        with pytest.raises(TypeError, match=f"{argument} is a {name}"):
            ky.scatter_add(target, *arguments)
    with pytest.raises(TypeError):
        ky.scatter_add(make(), [0], 1)
    assert not target.any()


def test_a_masked_array_with_nothing_masked_is_its_elements():
    assert ky.gather(np.ma.array([1.0, 2.0], mask=[0, 0]), [1]).tolist() == [2]


def test_a_tangent_is_not_dropped():
    x = torch.ones(2)
    with pytest.raises(TypeError, match="gather: src"):
        torch.func.jvp(lambda x: ky.gather(x, [0]), (x,), (x,))
    with torch.autograd.forward_ad.dual_level():
        assert ky.gather(x, [0]).tolist() == [1]
        with pytest.raises(TypeError, match="src has a tangent"):
            ky.gather(torch.autograd.forward_ad.make_dual(x, x), [0])


@pytest.mark.parametrize(
    ("error", "message", "target"),
    [
        (TypeError, "target is a list", [0.0]),
        (TypeError, "target is of type str", "zeros"),
        (TypeError, "target has type uint8", np.zeros(2, "u1")),
        (TypeError, "target has type bool", torch.zeros(2, dtype=torch.bool)),
        (TypeError, "target has type int16", (ctypes.c_int16 * 2)()),
        (TypeError, "byte order", np.zeros(2, np.dtype("f4").newbyteorder())),
        (TypeError, "target cannot be read", torch.zeros(2).to_sparse()),
        (TypeError, "target cannot be read", torch.zeros(2, device="meta")),
        (ValueError, "13 dimensions", np.zeros((1,) * 13)),
        (ValueError, "overlap", torch.zeros(1).expand(2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_a_target_says_why(error, message, target):
    with pytest.raises(error, match=message):
        ky.scatter_add(target, [0], 1)


def test_a_tensor_that_needs_gradients_is_sent_to_kernelyard_torch():
    weight = torch.nn.Parameter(torch.eye(2))
    with pytest.raises(TypeError, match=r"b needs gradients.*kernelyard\.torch"):
        ky.matmul(torch.ones(2), weight)
    with torch.no_grad():
        assert ky.matmul(torch.ones(2), weight).tolist() == [1, 1]


@pytest.mark.parametrize(
    "write",
    [
        lambda tensor: ky.scatter_add(tensor[:1], [0], 1),
        lambda tensor: ky.gather(np.ones((2, 2), "f4"), [0, 1], out=tensor),
        lambda tensor: ky.matmul(torch.eye(2), torch.eye(2), out=tensor),
    ],
)
def test_autograd_notices_a_write(write):
    saved = torch.ones(2, 2)
    loss = (torch.ones(2, 2, requires_grad=True) * saved).sum()
    write(saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_can_be_written():
    with torch.inference_mode():
        assert ky.scatter_add(torch.zeros(2), [1], 1).tolist() == [0, 1]
