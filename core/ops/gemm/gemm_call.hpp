// A call of GEMM: its checks, and its lowering to one batch of matrices.
#pragma once

#include "ops/gemm/product_call.hpp"

namespace ky::core::gemm {

/// The attributes of GEMM, and of the grouped product.
enum {
  alpha_attribute = product_attributes,
  beta_attribute,
  trans_a_option,
  trans_b_option,
  format_attribute,
  activations_attribute
};
inline constexpr ky_op_attribute scales_product{"alpha", KY_ATTRIBUTE_REAL, 1, nullptr,
                                                "Scales A B"},
    scales_c{"beta", KY_ATTRIBUTE_REAL, 0, nullptr, "Scales the old C"},
    flips_a{"trans_a", KY_ATTRIBUTE_FLAG, 0, nullptr, "A is stored [k, m]", 1},
    flips_b{"trans_b", KY_ATTRIBUTE_FLAG, 0, nullptr, "B is stored [n, k]", 1},
    format_of_b{"format", KY_ATTRIBUTE_WORD, 0, format_words,
                "B's, which is packed unless it has that type"},
    activations{"activations", KY_ATTRIBUTE_WORD, 0, "exact,int8",
                "With int8 or int4, whether A may be rounded"};

/// So that the report's example packs its own matrix in the same way.
inline void note_format(Attributes& attributes, const Packed& packed) {
  if (!packed.quantized) return;
  attributes[format_attribute] = packed.format();
  attributes[activations_attribute] = packed.quantized->int8_activations ? 1 : 0;
}

/// Gives a sample with all its shapes the types of B and the bias, and its flops and bytes.
void finish_sample(ky_op_problem& p, double flops);

class GemmCall final : public ProductCall {
 public:
  static Arguments arguments_of(const ky_tensor* c, const ky_tensor* a, const ky_tensor* b,
                                double alpha, double beta, const ky_gemm_options* given) {
    const ky_gemm_options options = read_struct(given, "options");
    return {{c, a, b, options.bias},
            attributes_of(options.activation, options.packed != nullptr, alpha, beta),
            options.stream,
            snapshot_in(options.packed)};
  }

  /// For a call by name: how B is to be packed, if at all.
  static std::optional<ky_pack_options> packing_of(const Arguments& arguments) {
    const ky_pack_options options{
        .format = static_cast<ky_format>(arguments.attributes[format_attribute]),
        .int8_activations = static_cast<std::int32_t>(arguments.attributes[activations_attribute])};
    const ky_format own = format_of(type_with(required(arguments.tensors[KY_GEMM_B], "b").dtype));
    const bool lies_ready = options.format == KY_FORMAT_SAME || options.format == own;
    if (lies_ready && arguments.attributes[packed_attribute] == 0 && options.int8_activations == 0)
      return std::nullopt;
    return options;
  }

  static std::shared_ptr<const Packed> pack(const Context& context, Arguments& arguments) {
    const std::optional<ky_pack_options> options = packing_of(arguments);
    return options ? pack_b(context, arguments, *options) : nullptr;
  }

  explicit GemmCall(const Arguments& arguments)
      : ProductCall(gemm::description, operation, arguments, packing_of) {
    if (packed != nullptr) note_format(attributes, *packed);
    if (packed == nullptr) check_format();
    check_shapes();
    if (attributes[alpha_attribute] != 0) return;
    // Neither is read, so neither needs memory or can overlap.
    operands[KY_GEMM_A].role = operands[KY_GEMM_B].role = Operand::Role::fixed;
  }

  /// The bytes that `run_plainly` takes at a depth.
  static std::size_t plain_bytes(int64_t k) { return 3 * (k + 1) * sizeof(double); }

  /// Gives the kernels' bits slowly, on the host, and allocates nothing once any packed matrix has
  /// settled on its form.
  void run_plainly(const Context& context, void* memory) {
    lower(context);
    Slots all = slots();
    Workspace space{memory, 1, nullptr,
                    static_cast<std::byte*>(memory) + 2 * problem_.k * sizeof(double)};
    if (problem_.packed != 0 && packed->matrix) {
      space.b = &*packed->matrix;
    } else if (operands[KY_GEMM_B].count > 0 && attributes[alpha_attribute] != 0 &&
               packed != nullptr && packed->matrix) {  // a vector
      packed->matrix->copy_column(space.column, 1, 0);
      all[plan.slot_of[KY_GEMM_B]] = space.column;
    }
    multiply_plainly(problem_, all.data(), true, space);
  }

 private:
  std::unique_ptr<Call> clone() const override { return std::make_unique<GemmCall>(*this); }

  /// What packing B would refuse, for a call that is only inferred.
  void check_format() const {
    const bool is_quantized = detail::is_quantized(attribute(format_attribute));
    if (attributes[activations_attribute] != 0 && !is_quantized)
      fail(KY_ERROR_VALUE, "int8 activations need the format int8 or int4");
    if (attribute(format_attribute) != KY_FORMAT_SAME && operands[KY_GEMM_A].type == KY_F64)
      fail(KY_ERROR_TYPE, "a is f64; expected f32, f16 or bf16 with narrow weights");
  }

  /// The batch that A's and B's broadcast to.
  void infer_batch(Operand& c) const {
    if (attributes[beta_attribute] != 0) fail(KY_ERROR_VALUE, "beta is not 0, so c must be given");
    const int rank = std::max({operands[KY_GEMM_A].rank, operands[KY_GEMM_B].rank, 2});
    Dims shape;
    shape.fill(1);
    for (const Operand* factor : {&operands[KY_GEMM_A], &operands[KY_GEMM_B]}) {
      for (int dim = 0; dim < factor->rank - 2; ++dim) {
        if (factor->shape[dim] != 1) shape[dim + rank - factor->rank] = factor->shape[dim];
      }
    }
    shape[rank - 2] = operands[KY_GEMM_A].shape[operands[KY_GEMM_A].rank - 2];
    shape[rank - 1] = operands[KY_GEMM_B].shape[operands[KY_GEMM_B].rank - 1];
    c.match_shape(shape, rank, "");
  }

  void check_shapes() {
    const Operand &c = operands[KY_GEMM_C], &a = operands[KY_GEMM_A], &b = operands[KY_GEMM_B];
    for (const Operand* matrix : {&a, &b}) matrix->expect_rank(2, KY_MAX_RANK);
    if (c.rank < 0) infer_batch(operands[KY_GEMM_C]);
    c.expect_rank(2, KY_MAX_RANK);
    if (packed != nullptr) b.expect_rank(2, 2);
    const int64_t m = a.shape[a.rank - 2], k = a.shape[a.rank - 1], n = b.shape[b.rank - 1];
    if (b.shape[b.rank - 2] != k) {
      fail(KY_ERROR_VALUE, "a is {} and b is {}; expected b to have {} rows, as a has columns",
           a.shape_text(), b.shape_text(), k);
    }
    const auto batch_of = [&](int64_t rows, int64_t cols) {
      Dims shape = c.shape;
      shape[c.rank - 2] = rows;
      shape[c.rank - 1] = cols;
      return shape;
    };
    c.expect_shape(batch_of(m, n), c.rank, "with a's rows and b's columns");
    a.expect_broadcast(batch_of(m, k), c.rank, "with c's batch");
    b.expect_broadcast(batch_of(k, n), c.rank, "with c's batch");
    if (const Operand& bias = operands[KY_GEMM_BIAS]; bias.present()) {
      bias.expect_broadcast(c.shape, c.rank, "c's shape");
    }
  }

  double work() const override {
    const Operand& a = operands[KY_GEMM_A];
    return work_at_depth(a.shape[a.rank - 1]);
  }

  void lower(const Context& context) override {
    const Operand &c = operands[KY_GEMM_C], &a = operands[KY_GEMM_A];
    const auto strides = [&](int dim) {
      Offsets all{};
      for (int i = 0; i <= KY_GEMM_BIAS; ++i) all[i] = operands[i].broadcast_stride(dim, c.rank);
      return all;
    };
    plan.loop.clear();
    for (int dim = 0; dim < c.rank - 2; ++dim) plan.loop.add(c.shape[dim], strides(dim));
    plan.loop.merge(KY_GEMM_C);
    const LoopNest::Level batch = plan.loop.take_longest();
    const Offsets rows = strides(c.rank - 2), cols = strides(c.rank - 1);
    const auto of = [&](int i) { return ky_matrix_strides{batch.strides[i], rows[i], cols[i]}; };

    Problem& p = problem_;
    p.batch = batch.size;
    p.m = c.shape[c.rank - 2];
    p.n = c.shape[c.rank - 1];
    p.k = a.shape[a.rank - 1];
    p.c = of(KY_GEMM_C);
    p.a = of(KY_GEMM_A);
    p.b = of(KY_GEMM_B);
    p.bias = of(KY_GEMM_BIAS);
    const auto in_own_precision = [&](double x) {
      return p.type == KY_F64 ? x : double{static_cast<float>(x)};
    };
    p.alpha = in_own_precision(attributes[alpha_attribute]);
    p.beta = in_own_precision(attributes[beta_attribute]);
    finish_lowering(context, Form::panels);
    plan.op = p.format != KY_FORMAT_SAME ? &narrow_operation : &operation;
  }
};

}  // namespace ky::core::gemm
