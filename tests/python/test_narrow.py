"""Products with weights that are narrower than the activations."""

import concurrent.futures
import contextlib
import pickle
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import kernelyard as ky
from scatter_cases import lay_out
from test_gemm import activate, activations, seeds

HALVES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
FORMATS = ("f16", "bf16", "int8", "int4")
GGUF = {"int8": gguf.GGMLQuantizationType.Q8_0, "int4": gguf.GGMLQuantizationType.Q4_0}
sizes = st.tuples(st.integers(0, 40), st.integers(0, 150), st.integers(0, 150))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def unpacked(packed):
    return packed.unpack().numpy().astype("f8")


def assert_is_product(actual, a, b):
    """Within the rounding of f32, for each element on its own."""
    a = a.astype("f8")
    assert actual.dtype == np.float32
    assert (np.abs(actual - a @ b) <= 2e-6 * (np.abs(a) @ np.abs(b))).all()


def from_gguf(blocks, format):
    """As the manual has it."""
    blocks = blocks.reshape(len(blocks), -1, 34 if format == "int8" else 18)
    scales, values = blocks[..., :2].copy().view(np.float16)[..., 0], blocks[..., 2:].view(np.int8)
    if format == "int4":
        values = np.concatenate([values & 15, values >> 4 & 15], axis=2) - 8
    return ky.pack_quantized(values.reshape(len(blocks), -1).T, scales.T, bits=int(format[3:]))


@given(sizes, st.sampled_from(FORMATS), st.booleans(), activations, seeds)
def test_the_whole_formula(plugin, threads, sizes, format, packs, activation, seed):
    rng, (m, n, k) = np.random.default_rng(seed), sizes
    batch = (2,) * rng.integers(2)
    shapes = (*batch, m, k), (k, n), (*batch, m, n), (n,)
    a, b, c, bias = (lay_out(rng, rng.standard_normal(shape, np.float32)) for shape in shapes)
    if packs or format not in HALVES:
        b = ky.pack_matrix(b, format=format)
    else:
        b = lay_out(rng, b.astype(HALVES[format]))
    weights = unpacked(b) if isinstance(b, ky.PackedMatrix) else b.astype("f8")
    expected = activate(activation, 0.5 * a.astype("f8") @ weights - 2 * c + bias)
    assert ky.matmul(a, b, c, 0.5, -2, bias, activation) is c
    np.testing.assert_allclose(c, expected, 1e-4, 1e-4)


@given(sizes, st.sampled_from([4, 8]), st.integers(32, 160), st.booleans(), st.booleans(), seeds)
def test_quantized_weights_stand_for_their_formula(
    plugin, threads, sizes, bits, group, is_signed, has_offsets, seed
):
    rng, (m, n, k) = np.random.default_rng(seed), sizes
    values = rng.integers(0, 2**bits, (k, n)) - is_signed * 2 ** (bits - 1)
    values = lay_out(rng, values.astype(rng.choice(["i1" if is_signed else "u1", "i8", "f4"])))
    scales, offsets = rng.standard_normal((2, -(-k // group), n)).astype(rng.choice(["f2", "f4"]))
    offsets = offsets * has_offsets
    packed = ky.pack_quantized(values, scales, offsets if has_offsets else None, bits, group)
    scale, offset = (x.astype("f8").repeat(group, 0)[:k] for x in (scales, offsets))
    size = np.abs(scale) * 2**bits + np.abs(offset)
    assert (np.abs(unpacked(packed) - (scale * values + offset)) <= 2e-7 * size).all()

    a = normal(m, k, seed=seed)
    result = ky.matmul(a, packed)
    assert (np.abs(result - a @ unpacked(packed)) <= 2e-6 * (np.abs(a) @ size)).all()
    np.testing.assert_array_equal(ky.matmul(a, pickle.loads(pickle.dumps(packed))), result)


@pytest.mark.parametrize("format", GGUF)
@pytest.mark.parametrize("rows", [1, 5, 40])
def test_gguf_blocks_give_the_matrix_that_gguf_reads(plugin, format, rows):
    blocks, a = gguf.quantize(normal(70, 320), GGUF[format]), normal(rows, 320)
    packed, expected = from_gguf(blocks, format), gguf.dequantize(blocks, GGUF[format]).T
    np.testing.assert_array_equal(packed.unpack().numpy(), expected, strict=True)
    assert packed.nbytes == blocks.nbytes * 80 // 70 + 4  # in panels of 16 columns
    assert_is_product(ky.matmul(a, packed), a, expected)


@pytest.mark.parametrize("format", GGUF)
@pytest.mark.parametrize("kind", ["normal", "uniform", "outliers", "positive", "small", "rounded"])
def test_no_group_is_quantized_worse_than_by_gguf(format, kind):
    rng, weight = np.random.default_rng(0), normal(64, 256)
    weight = {
        "normal": weight,
        "uniform": rng.uniform(-1, 1, weight.shape),
        "outliers": rng.standard_t(2, weight.shape),
        "positive": np.abs(weight),
        "small": weight / 1000,
        "rounded": gguf.dequantize(gguf.quantize(weight, GGUF[format]), GGUF[format]),
    }[kind].astype(np.float32)
    theirs = gguf.dequantize(gguf.quantize(weight, GGUF[format]), GGUF[format])
    ours = unpacked(ky.pack_matrix(weight.T, format=format)).T
    errors = [((x - weight).reshape(-1, 32) ** 2).sum(1) for x in (ours, theirs.astype("f8"))]
    assert (errors[0] <= errors[1] * 1.0001).all()


@pytest.mark.parametrize(("format", "most"), [("int8", 0.01), ("int4", 0.15)])
def test_each_column_keeps_its_accuracy_at_any_magnitude(format, most):
    b = normal(96, 9) * np.float32([1e-30, 1e-10, 1e-6, 1, 1e5, 1e10, 1e30, 0, 1e-3])
    errors = np.linalg.norm(unpacked(ky.pack_matrix(b, format=format)) - b, axis=0)
    assert (errors <= most * np.linalg.norm(b.astype("f8"), axis=0)).all()


@pytest.mark.parametrize("format", GGUF)
@pytest.mark.parametrize("rows", [1, 20])
def test_activations_of_any_magnitude_are_exact(plugin, format, rows):
    a = normal(rows, 64) * np.logspace(-34, 30, 64, dtype=np.float32)
    packed = ky.pack_matrix(np.eye(64, dtype=np.float32), format=format)
    assert_is_product(ky.matmul(a, packed), a, unpacked(packed))


@pytest.mark.parametrize("format", FORMATS)
def test_many_rows_have_the_bits_of_the_unpacked_matrix(plugin, threads, format):
    a, packed = normal(13, 1100), ky.pack_matrix(normal(1100, 50), format=format)
    with ky.options(reproducible=plugin["name"] == "scalar"):
        plain = ky.pack_matrix(unpacked(packed).astype("f4"))
        np.testing.assert_array_equal(ky.matmul(a, packed), ky.matmul(a, plain))


@given(
    st.tuples(st.integers(13, 64), st.integers(2, 450), st.sampled_from([32, 264, 1048, 1051])),
    st.sampled_from([4, 8]), st.sampled_from([32, 40, 100, 512]), st.booleans(), seeds,
)  # fmt: skip
def test_decoding_in_the_first_strip_keeps_those_bits(
    plugin, threads, sizes, bits, group, has_offsets, seed
):
    kernel = "narrow_gemm_decoded_rows"
    if plugin["name"] not in ("avx2", "avx512"):
        pytest.skip(f"{plugin['name']} has no {kernel}")
    rng, (m, n, k) = np.random.default_rng(seed), sizes
    scales, offsets = rng.standard_normal((2, -(-k // group), n)).astype(rng.choice(["f2", "f4"]))
    values = rng.integers(0, 2**bits, (k, n), np.uint8)
    packed = ky.pack_quantized(values, scales, offsets if has_offsets else None, bits, group)
    a = lay_out(rng, normal(m, k, seed=seed))
    expected = ky.matmul(a, ky.pack_matrix(packed.unpack()))
    with ky.options(kernel=f"narrow_gemm={plugin['name']}/{kernel}"):
        np.testing.assert_array_equal(ky.matmul(a, packed), expected)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rows", [2, 30])
def test_activations_of_a_half_type(format, dtype, rows):
    a = torch.from_numpy(normal(rows, 70)).to(dtype)
    packed = ky.pack_matrix(normal(70, 33), format=format)
    expected = (a.double() @ torch.from_numpy(unpacked(packed))).to(dtype)
    torch.testing.assert_close(ky.matmul(a, packed), expected)


@pytest.mark.parametrize("format", GGUF)
@pytest.mark.parametrize("rows", [1, 7, 130])
def test_activations_are_rounded_on_request_only(format, rows):
    if "avx2" not in ky.report().to_dict()["cpu"]["features"]:
        pytest.skip("this CPU has no integer kernels")
    a, b = normal(rows, 200), normal(200, 90)
    exact, rounding = (ky.pack_matrix(b, format=format, activations=x) for x in (None, "int8"))
    expected = a @ unpacked(exact)
    with ky.options(kernel=f"narrow_gemm=avx2/narrow_gemm_{format}_integer"):
        error = np.linalg.norm(ky.matmul(a, rounding) - expected) / np.linalg.norm(expected)
        assert 1e-3 < error < 1e-2
        for value in (np.nan, np.inf):
            spoilt = np.where(np.arange(200) == 77, value, a).astype("f4")
            assert not np.isfinite(ky.matmul(spoilt, rounding)).any()
        assert not ky.matmul(a * 0, rounding).any()
        with pytest.raises(ky.Error, match="rounds the activations"):
            ky.matmul(a, exact)
    with ky.options(reproducible=True):
        assert_is_product(ky.matmul(a, rounding), a, unpacked(exact))


@pytest.mark.parametrize(("format", "share"), [("f16", 0.54), ("int8", 0.29), ("int4", 0.16)])
def test_nbytes(format, share):
    b = normal(1000, 500)
    packed = ky.pack_matrix(b, format=format)
    assert (packed.format, packed.shape) == (format, b.shape)
    assert 0.85 * share < packed.nbytes / b.nbytes <= share


def test_threads_share_a_matrix():
    packed = ky.pack_matrix(normal(300, 200), format="int4")
    inputs = [normal(rows, 300) for rows in range(1, 25)]
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda a: ky.matmul(a, packed), inputs))
    for a, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, ky.matmul(a, packed))


def test_stored_matrices_still_open():
    stored = Path(__file__).parents[1] / "release/0.2/packed_matrices.pickle"
    for format, packed, expected in pickle.loads(stored.read_bytes()):
        assert packed.format == format
        np.testing.assert_array_equal(unpacked(packed), expected)


@pytest.mark.parametrize(
    ("depth", "groups", "group"),
    [(96, 3, 32), (100, 4, 32), (100, 1, 100), (192, 2, 96), (5, 1, 5)],
)
def test_the_group_follows_from_the_scales(depth, groups, group):
    scales = np.arange(1.0, groups + 1)[:, None]
    packed = ky.pack_quantized(np.ones((depth, 1), np.int8), scales)
    np.testing.assert_array_equal(unpacked(packed), scales.repeat(group, 0)[:depth])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_a_weight_that_is_not_finite_is_named(format, value):
    b = np.ones((3, 70, 40))
    b[2, 65, 33] = value
    with pytest.raises(ValueError, match=r"\[65, 33\] is (nan|-inf|1e\+300); expected a finite"):
        ky.pack_matrix(b[2], format=format)
    with pytest.raises(ValueError, match=r"in b\[2\], matrix\[65, 33\]"):
        ky.pack_matrix(b, format=format)


def test_finite_numbers_never_make_an_infinite_weight():
    values, scales = np.ones((40, 3), np.int8), np.full((2, 3), 1e37, np.float32)
    assert np.isfinite(unpacked(ky.pack_quantized(values, scales))).all()
    values[35, 2] = 100
    with pytest.raises(ValueError, match=r"weight \[35, 2\], with a scale of 1e\+37, does not fit"):
        ky.pack_quantized(values, scales)
    rng, largest = np.random.default_rng(0), np.finfo("f4").max
    for format in [*GGUF] * 20:
        b = rng.uniform(-largest, largest, (32, 1)).astype("f4")
        with contextlib.suppress(ValueError):
            assert np.isfinite(unpacked(ky.pack_matrix(b, format=format))).all()


VALUES, SCALES = np.ones((200, 3), np.int8), np.ones((7, 3), np.float32)


def with_one(array, value):
    array = array.astype(np.result_type(array, np.min_scalar_type(value)))
    array[4, 2] = value
    return array


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ky.pack_matrix(SCALES, format="int2"), ValueError, "'int8', 'int4'"),
        (lambda: ky.pack_matrix(SCALES * 1e5, format="f16"), ValueError, r"\[0, 0\] .* fits f16"),
        (lambda: ky.pack_matrix(SCALES, activations="int8"), ValueError, "need the format int8"),
        (lambda: ky.pack_matrix(VALUES * 1.0, format="int8", group=16), ValueError, "least 32"),
        (lambda: ky.pack_quantized(VALUES, SCALES.T), ValueError, r"scales has the shape"),
        (lambda: ky.pack_quantized(VALUES, SCALES[:, :2]), ValueError, r"expected \[7, 3\]"),
        (lambda: ky.pack_quantized(VALUES, SCALES[:4]), ValueError, "may be 50 or 64"),
        (lambda: ky.pack_quantized(VALUES, SCALES, SCALES[1:]), ValueError, "offsets has the"),
        (lambda: ky.pack_quantized(VALUES, with_one(SCALES, np.nan)), ValueError, r"s\[4, 2\]"),
        (lambda: ky.pack_quantized(with_one(VALUES, 16), SCALES, bits=4), ValueError, r"\[4, 2\]"),
        (lambda: ky.pack_quantized(with_one(VALUES, 300), SCALES), ValueError, r"\[4, 2\] is 300"),
        (lambda: ky.pack_quantized(with_one(VALUES, 0.5), SCALES), ValueError, r"\[4, 2\] is 0.5"),
        (lambda: ky.pack_quantized(VALUES, SCALES, bits=5), ValueError, "expected 8 or 4"),
        (
            lambda: ky.matmul(np.ones(200), ky.pack_quantized(VALUES, SCALES)),
            TypeError,
            "quantised",
        ),
        (lambda: ky.matmul(SCALES.T.astype("f2"), SCALES), TypeError, "expected f16"),
        (
            lambda: ky.conv1x1(normal(1, 3, 1, 1), ky.pack_quantized(VALUES, SCALES)),
            TypeError,
            "weight is quantised",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_device_refuses_narrow_weights(vulkan):
    with pytest.raises(TypeError, match="only the CPU"):
        ky.matmul(ky.to_device(normal(2, 200), vulkan), ky.pack_quantized(VALUES, SCALES))
