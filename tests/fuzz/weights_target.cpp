// An input is a line of options (call/script.hpp), and then bytes that fill the weights' arrays:
//
//     pack m=2 k=70 n=5 format=4 group=32 int8_activations=1
//     given m=1 k=64 n=3 format=3 groups=2 offsets=1 unsigned=1
//
// Packing is refused with a reason, or else a product uses the weights that unpacking gives.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "fuzz/call/script.hpp"
#include "fuzz/target.hpp"

namespace ky::fuzz {
namespace {

using std::int64_t;

template <class T>
struct Matrix {
  Matrix(int64_t rows, int64_t cols) : shape{rows, cols}, items(rows * cols) {}

  /// Repeats the bytes, so that any float can occur.
  Matrix(int64_t rows, int64_t cols, std::string_view bytes) : Matrix(rows, cols) {
    for (std::size_t i = 0; std::byte & byte : std::as_writable_bytes(std::span(items))) {
      byte = static_cast<std::byte>(bytes.empty() ? 0 : bytes[i++ % bytes.size()]);
    }
  }

  [[nodiscard]] ky_tensor tensor(bool is_unsigned = false) const {
    ky_tensor described = ky_tensor_of(items.data(), KY_F32, 2, shape.data(), nullptr);
    if (sizeof(T) == 1) described.dtype = {is_unsigned ? kUnsigned : kSigned, 8, 1};
    return described;
  }

  [[nodiscard]] double largest() const {
    double found = 0;
    for (const T item : items) found = std::max<double>(found, std::abs(item));
    return found;
  }

  static constexpr std::uint8_t kSigned = KY_CODE_INT, kUnsigned = KY_CODE_UINT;
  std::array<int64_t, 2> shape;
  std::vector<T> items;
};

ky_context* context() {
  static const std::string cache = sandbox().cache();
  static const Handle<ky_context> only = create_context(
      {.size = sizeof(ky_options), .threads = 1, .tune = KY_OFF, .cache_dir = cache.c_str()});
  return only.get();
}

/// Null if it is refused.
Handle<ky_packed> pack(const Line& line, int64_t k, int64_t n, std::string_view bytes) {
  const ky_pack_options options{sizeof options, line.small("format"),
                                line.small("int8_activations"), line.number("group"),
                                line.number("rows")};
  const int64_t groups = std::clamp<int64_t>(line.number("groups"), 0, 9);
  const Matrix<float> floats(k, n, bytes), scales(groups, n, bytes.substr(bytes.size() / 3)),
      offsets(groups, n, bytes.substr(bytes.size() / 2));
  const Matrix<std::int8_t> values(k, n, bytes);
  const std::array tensors{floats.tensor(), values.tensor(line.number("unsigned") != 0),
                           scales.tensor(), offsets.tensor()};
  ky_packed* packed = nullptr;
  const ky_status status =
      line.name != "given" ? ky_pack_matrix_as(context(), tensors.data(), &options, &packed)
                           : ky_pack_quantized(context(), &tensors[1], &tensors[2],
                                               line.number("offsets") != 0 ? &tensors[3] : nullptr,
                                               &options, &packed);
  expect(status <= KY_ERROR_TYPE, "bad weights are the caller's mistake", ky_last_error());
  expect((status == KY_OK) == (packed != nullptr), "only success gives a handle");
  return {packed, ky_packed_destroy};
}

Matrix<float> unpack(const ky_packed* packed, int64_t k, int64_t n) {
  Matrix<float> weights(k, n);
  const ky_tensor to = weights.tensor();
  expect_ok(ky_unpack_matrix(packed, &to));
  return weights;
}

/// Packs the parts of a quantised matrix again. Gives the largest term that they can make.
double check_parts(const ky_packed* packed, const ky_matrix_info& info,
                   const Matrix<float>& weights) {
  const auto [k, n] = weights.shape;
  const int64_t groups = (k + info.group - 1) / info.group;
  Matrix<std::int8_t> values(k, n);
  Matrix<float> scales(groups, n), offsets(groups, n);
  const std::array parts{values.tensor(), scales.tensor(), offsets.tensor()};
  const ky_tensor* any_offsets = info.has_offsets != 0 ? &parts[2] : nullptr;
  expect_ok(ky_unpack_quantized(packed, parts.data(), &parts[1], any_offsets));
  const ky_pack_options options{.size = sizeof options, .format = info.format, .group = info.group};
  ky_packed* made = nullptr;
  expect_ok(ky_pack_quantized(context(), parts.data(), &parts[1], any_offsets, &options, &made));
  const Handle<ky_packed> again(made, ky_packed_destroy);
  expect(unpack(made, k, n).items == weights.items, "its parts make the same matrix");
  return 128 * scales.largest() + offsets.largest();
}

/// Each row of A picks one row of the weights.
void check_product(const ky_packed* packed, const Matrix<float>& weights, int64_t m,
                   double tolerance) {
  const auto [k, n] = weights.shape;
  Matrix<float> a(m, k), c(m, n);
  for (int64_t i = 0; i < m; ++i) a.items[i * k + (k - 1 + 31 * i) % k] = 1;
  const std::array tensors{c.tensor(), a.tensor()};
  const ky_gemm_options options{.size = sizeof options, .packed = packed};
  expect_ok(ky_gemm(context(), tensors.data(), &tensors[1], nullptr, 1, 0, &options));
  for (int64_t i = 0; i < m * n; ++i) {
    const float weight = weights.items[(k - 1 + 31 * (i / n)) % k * n + i % n];
    expect(std::abs(c.items[i] - weight) <= tolerance, "a product uses the unpacked weights");
  }
}

}  // namespace
}  // namespace ky::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ky::fuzz;
  const std::string input = text_of(data, size);
  std::string_view bytes = input;
  const Line line = parse_script(take(bytes, '\n'))[0];
  const auto side = [&](const char* name) { return std::clamp<int64_t>(line.number(name), 1, 99); };
  const Handle<ky_packed> packed = pack(line, side("k"), side("n"), bytes);
  if (!packed) return 0;

  ky_matrix_info info{.size = sizeof info};
  expect_ok(ky_packed_matrix_info(packed.get(), &info));
  if (info.group == 0) return 0;  // it is not quantised
  const Matrix<float> weights = unpack(packed.get(), side("k"), side("n"));
  expect(std::isfinite(weights.largest()), "quantised weights are finite");
  const double largest_term = check_parts(packed.get(), info, weights);
  if (largest_term < 1e30) {
    check_product(packed.get(), weights, side("m"), 1e-6 * largest_term + 1e-37);
  }
  return 0;
}
