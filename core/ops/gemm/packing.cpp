// Packed matrices of every format: making them, and reading them back.
#include "call/transfer.hpp"
#include "ops/gemm/gemm_call.hpp"
#include "ops/gemm/quantizer.hpp"

namespace ky::core::gemm {
namespace {

constexpr int64_t least_group = 32;

int64_t offset_in(const View& matrix, int64_t row, int64_t col) {
  return row * matrix.strides[0] + col * matrix.strides[1];
}

/// Calls visit(row, col) for each element, as memory has them.
template <class Visit>
void for_each_element(const View& matrix, const Visit& visit) {
  const int inner = std::abs(matrix.strides[0]) < std::abs(matrix.strides[1]) ? 0 : 1;
  for (int64_t i = 0; matrix.count > 0 && i < matrix.shape[1 - inner]; ++i) {
    for (int64_t j = 0; j < matrix.shape[inner]; ++j) inner == 1 ? visit(i, j) : visit(j, i);
  }
}

/// Names the first element that is not finite as a `Narrow`.
template <class Narrow>
void expect_finite(const View& matrix, const char* name) {
  for_each_element(matrix, [&](int64_t row, int64_t col) {
    const double element = load(matrix.data, matrix.type, offset_in(matrix, row, col));
    if (std::isfinite(static_cast<float>(Narrow(static_cast<float>(element))))) return;
    fail(KY_ERROR_VALUE, "{}[{}, {}] is {}; expected a finite number that fits {}", name, row, col,
         element, type_name(detail::type_of<Narrow>));
  });
}

template <class Narrow>
HostCopy narrowed(const View& matrix, const char* name) {
  View layout = dense_like(matrix);
  layout.type = detail::type_of<Narrow>;
  layout.measure(name);
  HostCopy copy(layout);
  bool is_finite = true;
  visit_type(matrix.type, [&]<class T>(T) {
    for_each_element(matrix, [&](int64_t row, int64_t col) {
      const T* from = reinterpret_cast<const T*>(matrix.data) + offset_in(matrix, row, col);
      const Narrow element(static_cast<float>(detail::read(from)));
      reinterpret_cast<Narrow*>(copy.data)[offset_in(copy, row, col)] = element;
      is_finite &= (element.bits & 0x7fff) < Narrow(HUGE_VALF).bits;
    });
  });
  if (!is_finite) expect_finite<Narrow>(matrix, name);
  return copy;
}

void check_options(const ky_pack_options& options) {
  if (options.format < KY_FORMAT_SAME || options.format > KY_FORMAT_INT4)
    fail(KY_ERROR_VALUE, "format is {}; expected a ky_format", options.format);
  if (options.int8_activations != 0 && options.int8_activations != 1)
    fail(KY_ERROR_VALUE, "int8_activations is {}; expected 0 or 1", options.int8_activations);
  if (options.rows < 0) fail(KY_ERROR_VALUE, "rows is {}; expected a height, or 0", options.rows);
  if (detail::is_quantized(options.format)) return;
  if (options.int8_activations != 0)
    fail(KY_ERROR_VALUE, "int8 activations need the format int8 or int4");
  if (options.group != 0) fail(KY_ERROR_VALUE, "a group needs the format int8 or int4");
}

/// A group that is longer than the matrix is the whole of it.
int64_t checked_group(int64_t group, int64_t rows) {
  if (group < least_group && (group < rows || group < 1)) {
    fail(KY_ERROR_VALUE, "a group is {} rows; expected at least {}, or all {}", group, least_group,
         rows);
  }
  return std::min(group, std::max(rows, least_group));
}

/// Groups of one length, or else of a power of two with a shorter last one.
int64_t group_for(int64_t rows, const Operand& scales) {
  const int64_t groups = scales.shape[0];
  if (groups <= 1 || rows == 0) return std::max(rows, least_group);
  const int64_t even = rows % groups == 0 && rows / groups >= least_group ? rows / groups : 0;
  const auto power = static_cast<int64_t>(std::bit_ceil<std::uint64_t>((rows - 1) / groups + 1));
  const bool power_fits = power >= least_group && (rows - 1) / power + 1 == groups;
  if (even != 0 && (even % least_group == 0 || !power_fits)) return even;
  if (even == 0 && power_fits) return power;
  if (even != 0) {
    fail(KY_ERROR_VALUE,
         "scales has {} rows for a depth of {}, so a group may be {} or {}; give the group", groups,
         rows, even, power);
  }
  fail(KY_ERROR_VALUE,
       "scales has the shape {}; expected a row for each group of at least {} of the {} rows of "
       "values. Give the group, unless it divides those or is a power of two",
       scales.shape_text(), least_group, rows);
}

void expect_on_host(const Operand& operand) {
  operand.expect_memory();
  if (is_host(operand.device)) return;
  fail(KY_ERROR_VALUE, "{} is on {}; expected host memory", operand.name,
       device_name(operand.device));
}

/// A matrix of bytes, which are no ky_type: it is checked as one of a wider type.
struct ByteMatrix : Operand {
  ByteMatrix(const ky_tensor* tensor, bool is_output) {
    ky_tensor wider = required(tensor, "values");
    const ky_dtype dtype = std::exchange(wider.dtype, ky_dtype_of(KY_I32));
    is_unsigned = dtype.code == KY_CODE_UINT && !is_output;
    if ((dtype.code != KY_CODE_INT && !is_unsigned) || dtype.bits != 8 || dtype.lanes != 1) {
      fail(KY_ERROR_TYPE, "values has the type (code {}, {} bits); expected {}integers of 8 bits",
           int{dtype.code}, int{dtype.bits}, is_output ? "signed " : "");
    }
    is_output ? set_output(&wider, "values") : set_input(&wider, "values");
    expect_rank(2, 2);
    expect_on_host(*this);
  }

  [[nodiscard]] std::int8_t& byte(int64_t row, int64_t col) const {
    return reinterpret_cast<std::int8_t*>(data)[offset_in(*this, row, col)];
  }
  [[nodiscard]] int at(int64_t row, int64_t col) const {
    return is_unsigned ? static_cast<std::uint8_t>(byte(row, col)) : int{byte(row, col)};
  }

  bool is_unsigned;
};

/// What is taken off each value to make it signed.
int zero_of(const ByteMatrix& values, int bits) {
  const int half = 1 << (bits - 1);
  int least = 0, most = 0;
  for_each_element(values, [&](int64_t row, int64_t col) {
    const int value = values.at(row, col);
    least = std::min(least, value);
    most = std::max(most, value);
    if ((least >= -half && most < half) || (least == 0 && most < 2 * half)) return;
    fail(KY_ERROR_VALUE, "values[{}, {}] is {}; expected all from {} to {}, or all from 0 to {}",
         row, col, value, -half, half - 1, 2 * half - 1);
  });
  return most >= half ? half : 0;
}

Operand factors_of(const ky_tensor* tensor, const char* name) {
  Operand factors;
  factors.set_input(tensor, name);
  factors.expect_types(floating_types);
  factors.expect_rank(2, 2);
  expect_on_host(factors);
  return factors;
}

float factor_at(const View& factors, int64_t group, int64_t col) {
  return static_cast<float>(load(factors.data, factors.type, offset_in(factors, group, col)));
}

QuantizedMatrix adopt(const ByteMatrix& values, const Operand& scales, const Operand& offsets,
                      const ky_pack_options& options) {
  const int64_t rows = values.shape[0], cols = values.shape[1];
  QuantizedLayout layout{
      rows,
      cols,
      checked_group(options.group != 0 ? options.group : group_for(rows, scales), rows),
      options.format == KY_FORMAT_INT8 ? 8 : 4,
      true,
      false};
  for (const Operand* factors : {&scales, &offsets}) {
    if (!factors->present()) continue;
    factors->expect_shape({layout.groups(), cols}, 2, "with a row for each group of values");
    expect_finite<float>(*factors, factors->name);
  }
  for_each_element(scales, [&](int64_t group, int64_t col) {
    const float scale = factor_at(scales, group, col);
    layout.half_scales &= static_cast<float>(Half(scale)) == scale;
  });
  const int zero = zero_of(values, layout.bits);
  layout.has_offsets = offsets.present() || zero != 0;

  QuantizedMatrix made(layout, options.int8_activations != 0);
  made.for_each_group([&](const QuantizedGroup& own, int64_t group, int64_t col) {
    const float scale = factor_at(scales, group, col);
    const float offset = offsets.present() ? factor_at(offsets, group, col) : 0;
    own.set_factors(scale, zero != 0 ? offset + scale * static_cast<float>(zero) : offset);
    for (int64_t step = 0; step < layout.depth_of(group); ++step)
      own.set_value(step, values.at(group * layout.group + step, col) - zero);
  });
  return made;
}

/// Finite factors can still make a weight that is not.
void expect_no_overflow(const QuantizedMatrix& matrix) {
  const QuantizedLayout& layout = matrix.layout;
  if (layout.half_scales && !layout.has_offsets) return;
  matrix.for_each_group([&](const QuantizedGroup& own, int64_t group, int64_t col) {
    if (std::isfinite(256 * std::abs(own.scale()) + std::abs(own.offset()))) return;
    for (int64_t step = 0; step < layout.depth_of(group); ++step) {
      if (std::isfinite(own.element(step))) continue;
      fail(KY_ERROR_VALUE, "the quantised weight [{}, {}], with a scale of {}, does not fit f32",
           group * layout.group + step, col, own.scale());
    }
  });
}

std::shared_ptr<const Packed> holding(QuantizedMatrix matrix) {
  expect_no_overflow(matrix);
  const auto packed = std::make_shared<Packed>();
  const QuantizedMatrix& kept = packed->quantized.emplace(std::move(matrix));
  const std::array shape{kept.layout.rows, kept.layout.cols};
  const ky_tensor tensor = ky_tensor_of(kept.memory.get(), KY_F32, 2, shape.data(), nullptr);
  packed->parts[0].view.assign(&tensor, "a packed matrix");
  return packed;
}

/// Preparing a product tunes its class, and builds the winner's layout.
void hand_over(const Context& context, const ky_packed& packed, int64_t rows, ky_type type,
               ky_device where, ky_packed*& result) {
  const View& b = packed.packed->parts[0].view;
  if (rows != 0 && b.rank == 2) {
    const std::array a_shape{rows, b.shape[0]}, c_shape{rows, b.shape[1]};
    ky_tensor a = ky_tensor_of(nullptr, type, 2, a_shape.data(), nullptr);
    ky_tensor c = ky_tensor_of(nullptr, type, 2, c_shape.data(), nullptr);
    a.device = c.device = where;
    const ky_gemm_options options{.size = sizeof options, .packed = &packed};
    const PreparedCall prepared(context,
                                GemmCall(GemmCall::arguments_of(&c, &a, nullptr, 1, 0, &options)));
  }
  result = new ky_packed(packed);
}

const Packed& matrix_in(const ky_packed* handle) {
  const Packed& packed = *required(handle, "packed").packed;
  packed.expect_matrix();
  return packed;
}

Operand unpacking_target(const ky_tensor* tensor, const char* name, const View& like) {
  Operand target;
  target.set_output(tensor, name);
  target.expect_type(like.type, "as the packed matrix has it");
  target.expect_shape(like.shape, like.rank, "as the packed matrix has it");
  expect_on_host(target);
  return target;
}

std::vector<int64_t> read_columns(const ky_tensor* tensor, int64_t cols) {
  Operand index;
  index.set_input(tensor, "index");
  index.expect_types(index_types);
  index.expect_rank(1, 1);
  expect_on_host(index);
  std::vector<int64_t> all(index.count);
  for (int64_t i = 0; i < index.count; ++i) {
    all[i] = read_index(index.data, index.type, i * index.strides[0]);
    if (all[i] >= 0 && all[i] < cols) continue;
    fail(KY_ERROR_INDEX, "index[{}] is {}; expected 0 to {}", i, all[i], cols - 1);
  }
  return all;
}

}  // namespace

std::shared_ptr<const Packed> snapshot(const Context& context, const ky_tensor* tensor,
                                       const char* name, const ky_pack_options& options) {
  check_options(options);
  Operand given;
  given.set_input(tensor, name);
  given.expect_types(floating_types);
  const bool is_filter = given.rank == 4 && given.shape[2] == 1 && given.shape[3] == 1;
  if (!is_filter || detail::is_quantized(options.format)) given.expect_rank(2, 2);
  given.expect_memory();
  Packed::Part fetched;
  if (!is_host(given.device)) fetched.copy_from(context, given);
  const View& matrix = is_host(given.device) ? given : fetched.view;

  if (detail::is_quantized(options.format)) {
    const int64_t group =
        checked_group(options.group != 0 ? options.group : least_group, matrix.shape[0]);
    auto made = quantize(context, matrix, options.format == KY_FORMAT_INT8 ? 8 : 4, group,
                         options.int8_activations != 0);
    if (!made) expect_finite<float>(matrix, name);
    return holding(std::move(made.value()));
  }
  std::optional<HostCopy> narrow;
  if (options.format == KY_FORMAT_F16) narrow = narrowed<Half>(matrix, name);
  if (options.format == KY_FORMAT_BF16) narrow = narrowed<BFloat>(matrix, name);
  // A guess at its use, which spares most matrices a conversion.
  const Form form = matrix.rank == 2 && matrix.shape[1] > 1 ? Form::panels : Form::plain;
  const auto packed = std::make_shared<Packed>();
  packed->parts[0].view = packed->matrix.emplace(narrow ? *narrow : matrix, form).view();
  return packed;
}

}  // namespace ky::core::gemm

using namespace ky::core;

ky_status ky_pack_matrix(ky_context* context, const ky_tensor* matrix, int64_t rows,
                         ky_packed** packed) {
  const ky_pack_options options{.size = sizeof options, .rows = rows};
  return ky_pack_matrix_as(context, matrix, &options, packed);
}

ky_status ky_pack_matrix_as(ky_context* context, const ky_tensor* matrix,
                            const ky_pack_options* options, ky_packed** packed) {
  return guard([&] {
    ky_packed*& result = required(packed, "packed");
    const ky_pack_options o = read_struct(options, "options");
    const ky_packed made{gemm::snapshot(Context::of(context), matrix, "matrix", o)};
    const ky_type type = ky::type_with(matrix->dtype);
    const bool is_narrow = o.format != KY_FORMAT_SAME;
    gemm::hand_over(Context::of(context), made, o.rows, is_narrow && type == KY_F64 ? KY_F32 : type,
                    is_narrow ? ky_device{KY_DEVICE_CPU, 0} : matrix->device, result);
  });
}

ky_status ky_pack_quantized(ky_context* context, const ky_tensor* values, const ky_tensor* scales,
                            const ky_tensor* offsets, const ky_pack_options* options,
                            ky_packed** packed) {
  return guard([&] {
    ky_packed*& result = required(packed, "packed");
    const ky_pack_options o = read_struct(options, "options");
    if (!ky::detail::is_quantized(o.format))
      fail(KY_ERROR_VALUE, "format is {}; expected KY_FORMAT_INT8 or KY_FORMAT_INT4", o.format);
    gemm::check_options(o);
    const gemm::ByteMatrix bytes(values, false);
    const ky_packed made{gemm::holding(
        gemm::adopt(bytes, gemm::factors_of(scales, "scales"),
                    offsets != nullptr ? gemm::factors_of(offsets, "offsets") : Operand(), o))};
    gemm::hand_over(Context::of(context), made, o.rows, KY_F32, bytes.device, result);
  });
}

ky_status ky_packed_matrix_info(const ky_packed* packed, ky_matrix_info* info) {
  return guard([&] {
    const Packed& own = gemm::matrix_in(packed);
    ky_matrix_info answer{.format = own.format(), .type = own.parts[0].view.type};
    if (const auto& quantized = own.quantized) {
      answer.bytes = quantized->layout.bytes();
      answer.group = quantized->layout.group;
      answer.has_offsets = quantized->layout.has_offsets ? 1 : 0;
      answer.int8_activations = quantized->int8_activations ? 1 : 0;
    } else {
      answer.bytes = own.matrix->bytes();
    }
    write_struct(info, answer, "info");
  });
}

ky_status ky_unpack_matrix(const ky_packed* packed, const ky_tensor* to) {
  return guard([&] {
    const Packed& own = gemm::matrix_in(packed);
    const Operand target = gemm::unpacking_target(to, "to", own.parts[0].view);
    if (own.matrix) return own.matrix->copy_to(target);
    const QuantizedLayout& layout = own.quantized->layout;
    own.quantized->for_each_group([&](const QuantizedGroup& from, int64_t group, int64_t col) {
      for (int64_t step = 0; step < layout.depth_of(group); ++step) {
        store(target.data, KY_F32, gemm::offset_in(target, group * layout.group + step, col),
              from.element(step));
      }
    });
  });
}

ky_status ky_unpack_columns(const ky_packed* packed, const ky_tensor* to, const ky_tensor* index) {
  return guard([&] {
    const Packed& own = gemm::matrix_in(packed);
    View like = own.parts[0].view;
    const std::vector<int64_t> cols = gemm::read_columns(index, like.shape[1]);
    like.shape[1] = std::exchange(like.shape[0], std::ssize(cols));
    const Operand target = gemm::unpacking_target(to, "to", like);
    for (int64_t i = 0; target.count > 0 && i < std::ssize(cols); ++i) {
      std::byte* row = target.data + i * target.strides[0] * ky::size_of(target.type);
      if (own.matrix) {
        own.matrix->copy_column(row, target.strides[1], cols[i]);
        continue;
      }
      read_column(own.quantized->layout, own.quantized->memory.get(), cols[i],
                  [&](int64_t step, float element) {
                    store(row, KY_F32, step * target.strides[1], element);
                  });
    }
  });
}

ky_status ky_unpack_quantized(const ky_packed* packed, const ky_tensor* values,
                              const ky_tensor* scales, const ky_tensor* offsets) {
  return guard([&] {
    const Packed& own = gemm::matrix_in(packed);
    if (!own.quantized) fail(KY_ERROR_VALUE, "packed is not quantised");
    const QuantizedLayout& layout = own.quantized->layout;
    const gemm::ByteMatrix bytes(values, true);
    View like = own.parts[0].view;
    bytes.expect_shape(like.shape, 2, "as the packed matrix has it");
    like.shape[0] = layout.groups();
    const Operand to_scales = gemm::unpacking_target(scales, "scales", like);
    const Operand to_offsets = layout.has_offsets || offsets != nullptr
                                   ? gemm::unpacking_target(offsets, "offsets", like)
                                   : Operand();
    own.quantized->for_each_group([&](const QuantizedGroup& from, int64_t group, int64_t col) {
      store(to_scales.data, KY_F32, gemm::offset_in(to_scales, group, col), from.scale());
      if (to_offsets.present())
        store(to_offsets.data, KY_F32, gemm::offset_in(to_offsets, group, col), from.offset());
      for (int64_t step = 0; step < layout.depth_of(group); ++step)
        bytes.byte(group * layout.group + step, col) = static_cast<std::int8_t>(from.value(step));
    });
  });
}
