// What GEMM shares with the operations that are lowered to it.
#pragma once

#include "call/built_in.hpp"
#include "ops/gemm/problem.hpp"

namespace ky::core::gemm {

/// A product's attributes start with these two.
enum { activation_attribute, packed_attribute, product_attributes };
inline constexpr ky_op_attribute activation{"activation", KY_ATTRIBUTE_WORD, 0, activation_words,
                                            "Applied last"};
inline constexpr ky_op_attribute packs_b{"packed", KY_ATTRIBUTE_FLAG, 0, nullptr,
                                         "Snapshot B, the weights or the index beforehand"};

using Form = PackedMatrix::Form;

/// The snapshot behind a ky_pack_matrix_as.
std::shared_ptr<const Packed> snapshot(const Context& context, const ky_tensor* tensor,
                                       const char* name, const ky_pack_options& options);

/// Its operands are C, A, B and the bias, in that order.
class ProductCall : public Call {
 public:
  static std::shared_ptr<const Packed> pack(const Context& context, Arguments& arguments) {
    return arguments.attributes[packed_attribute] != 0 ? pack_b(context, arguments, {}) : nullptr;
  }

 protected:
  static std::shared_ptr<const Packed> pack_b(const Context& context, Arguments& arguments,
                                              const ky_pack_options& options) {
    auto packed = snapshot(context, std::exchange(arguments.tensors[KY_GEMM_B], nullptr),
                           "the matrix to pack", options);
    arguments.packed = packed.get();
    return packed;
  }

  /// How a call by name asks for B to be packed. Null for an operation with no narrow weights.
  using PackingOf = std::optional<ky_pack_options> (*)(const Arguments&);

  /// Checks the types.
  ProductCall(const Description& own, const Operation& op, const Arguments& arguments,
              PackingOf packing_of = nullptr)
      : Call(own, op, arguments, 1U << KY_GEMM_B) {
    if (packed != nullptr) packed->expect_matrix();
    const Operand &c = operands[KY_GEMM_C], &a = operands[KY_GEMM_A],
                  &bias = operands[KY_GEMM_BIAS];
    const bool is_narrow =
        operands[KY_GEMM_B].type != a.type || (packed != nullptr && packed->quantized);
    if (is_narrow) format_ = narrow_format(arguments, packing_of);
    for (const Operand* wide : {&c, &bias}) {
      if (!wide->present() || (is_half(a.type) && wide->type == KY_F32)) continue;
      wide->expect_type(a.type, is_half(a.type) ? "or f32" : "the factors' type");
    }
    problem_ = {sizeof problem_, a.type, c.type, bias.type, attribute(activation_attribute)};
    has_work = c.count > 0;
  }

  /// Ends `lower`, once `problem_` has its sizes, strides and scalars. A packed matrix is B in the
  /// form `as_b`, unless it is a vector.
  void finish_lowering(const Context& context, Form as_b) {
    Problem& p = problem_;
    p.packed = packed != nullptr && p.n > 1 ? 1 : 0;
    p.reproducible = context.options().reproducible ? 1 : 0;
    const bool multiplies = p.k != 0 && p.alpha != 0;
    p.format = multiplies ? format_ : KY_FORMAT_SAME;
    if (detail::is_quantized(p.format)) return lower_quantized(*packed->quantized);

    // With no product to add, kernels get one of two zeros that are ours. It is -0 where something
    // is added to it, since that leaves even the sign of a zero alone.
    if (!multiplies) {
      static constinit double zero = 0;
      for (Operand* factor : {&operands[KY_GEMM_A], &operands[KY_GEMM_B]}) {
        factor->role = Operand::Role::fixed;
        factor->data = device != nullptr ? device->zeros() : reinterpret_cast<std::byte*>(&zero);
      }
      plan.loop.stop_walking(KY_GEMM_A);
      plan.loop.stop_walking(KY_GEMM_B);
      p.a = p.b = {};
      p.k = 1;
      p.alpha = p.beta != 0 || p.bias_type != 0 ? -1 : 1;
      p.packed = 0;
    }

    const bool swapped =
        canonicalise(p, p.format != KY_FORMAT_SAME ||
                            (p.packed != 0 && as_b == Form::panels && device == nullptr));
    plan.slot_of[KY_GEMM_A] = swapped ? KY_GEMM_B : KY_GEMM_A;
    plan.slot_of[KY_GEMM_B] = swapped ? KY_GEMM_A : KY_GEMM_B;
    plan.layouts = p.packed != 0 ? &packed->matrix->layouts(as_b) : nullptr;
    lent_form_.reset();
    if (packed != nullptr && multiplies) read_packed_as(p.packed != 0 ? as_b : Form::plain);
    plan.packed_slot = KY_GEMM_PACKED;
    plan.problem = &p;
    plan.key = classify(p);
  }

  /// A matrix that is kept in another form is converted for each call.
  void read_packed_as(Form form) {
    lent_form_.reset();
    if (device != nullptr) return;
    std::byte* kept = packed->matrix->kept_as(form);
    if (form == Form::plain) operands[KY_GEMM_B].data = kept;
    if (kept == nullptr) lent_form_ = form;
    plan.is_one_call = kept != nullptr;
  }

  virtual void multiply(const Binding& binding, const Slots& slots) const {
    Call::run(binding, slots);
  }

  void run(const Binding& binding, const Slots& slots) const final {
    const bool is_plain = lent_form_ == Form::plain;
    if (!lent_form_ || !(is_plain || binding.reads_panels())) return multiply(binding, slots);
    const Scratch lent = packed->matrix->lend_as(*lent_form_);
    Slots converted = slots;
    converted[is_plain ? plan.slot_of[KY_GEMM_B] : KY_GEMM_PACKED] = lent.get();
    multiply(binding, converted);
  }

  [[nodiscard]] double work_at_depth(int64_t k) const {
    return product(operands[KY_GEMM_C].count, k + 4) / 40;
  }

  Problem problem_;

 private:
  /// For a B that is not of A's type. In a call that is only inferred, it is yet to be packed.
  [[gnu::noinline]] [[nodiscard]] ky_format narrow_format(const Arguments& arguments,
                                                          PackingOf packing_of) const {
    const Operand &a = operands[KY_GEMM_A], &b = operands[KY_GEMM_B];
    const bool is_taken = packing_of != nullptr;
    const auto planned = is_taken && packed == nullptr ? packing_of(arguments) : std::nullopt;
    const ky_format own = packed != nullptr                              ? packed->format()
                          : planned && planned->format != KY_FORMAT_SAME ? planned->format
                                                                         : format_of(b.type);
    const bool suits_a = a.type == KY_F32 || ((packed != nullptr || planned) && is_half(a.type));
    if (detail::is_quantized(own) && (!is_taken || !suits_a)) {
      fail(KY_ERROR_TYPE, "{} is quantised, which takes a matrix product with f32, f16 or bf16",
           b.name);
    }
    if (own == KY_FORMAT_SAME || !is_taken || !suits_a) {
      b.expect_type(a.type, is_taken && a.type == KY_F32 ? "or a half type"
                                                         : "as both factors have one type");
    }
    if (is_host(a.device)) return own;
    fail(KY_ERROR_TYPE, "{} is {} and {} is {}, on {}; only the CPU multiplies by narrow weights",
         b.name, nth_word(format_words, own), a.name, type_name(a.type), device_name(a.device));
  }

  void lower_quantized(const QuantizedMatrix& b) {
    Problem& p = problem_;
    p.packed = 1;
    p.b = {0, p.n, 1};
    p.group = b.layout.group;
    p.half_scales = b.layout.half_scales ? 1 : 0;
    p.has_offsets = b.layout.has_offsets ? 1 : 0;
    p.int8_activations = b.int8_activations && p.reproducible == 0 ? 1 : 0;
    canonicalise(p, true);
    plan.slot_of[KY_GEMM_B] = KY_GEMM_PACKED;
    plan.problem = &p;
    plan.key = classify(p);
  }

  ky_format format_ = KY_FORMAT_SAME;
  std::optional<Form> lent_form_;
};

}  // namespace ky::core::gemm
