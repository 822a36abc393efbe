// Scatter: its description, its checks and lowering to one box of updates, and its entry points.
#include "call/built_in.hpp"
#include "call/index.hpp"
#include "ops/scatter/pack_index.hpp"
#include "ops/scatter/problem.hpp"

namespace ky::core::scatter {
namespace {

enum { axis, reduce, range, exclude_self, unique, sorted, is_packed, packs_weight };

bool has_weight(const Packed* packed) {
  return packed != nullptr && packed->parts[2].view.type != 0;
}

class ScatterCall final : public Call {
 public:
  static Arguments arguments_of(const ky_tensor* target, const ky_tensor* index,
                                const ky_tensor* src, const ky_scatter_options* given) {
    const ky_scatter_options o = read_struct(given, "options");
    return {{target, index, src, o.src_index, o.weight, o.arg},
            attributes_of(o.axis, o.reduce, o.out_of_range, o.exclude_self, o.unique, o.sorted,
                          o.packed != nullptr, has_weight(snapshot_in(o.packed))),
            o.stream,
            snapshot_in(o.packed)};
  }

  static std::shared_ptr<const Packed> pack(const Context& context, Arguments& arguments) {
    if (arguments.attributes[is_packed] == 0) return nullptr;
    const ScatterCall plain(arguments);
    auto packed = pack_index(context, std::exchange(arguments.tensors[KY_SCATTER_INDEX], nullptr),
                             plain.problem_.slots,
                             std::exchange(arguments.tensors[KY_SCATTER_SRC_INDEX], nullptr),
                             arguments.attributes[packs_weight] != 0
                                 ? std::exchange(arguments.tensors[KY_SCATTER_WEIGHT], nullptr)
                                 : nullptr,
                             plain.out_of_range);
    arguments.packed = packed.get();
    return packed;
  }

  explicit ScatterCall(const Arguments& arguments)
      : Call(scatter::description, operation, arguments,
             1U << KY_SCATTER_INDEX | 1U << KY_SCATTER_SRC_INDEX |
                 (has_weight(arguments.packed) ? 1U << KY_SCATTER_WEIGHT : 0)) {
    if (packed != nullptr && !packed->index)
      fail(KY_ERROR_VALUE, "packed is a matrix; expected a packed index");
    Problem& p = problem_;
    p.size = sizeof p;
    p.reduce = attribute(reduce);
    p.out_of_range = attribute(range);
    p.exclude_self = attribute<bool>(exclude_self) && p.reduce != KY_REDUCE_ASSIGN;
    p.unique = attribute<bool>(unique);
    p.sorted = attribute<bool>(sorted);

    indexing_ =
        Indexing(operands[KY_SCATTER_TARGET], operands[KY_SCATTER_INDEX], attribute<int64_t>(axis));
    p.type = operands[KY_SCATTER_TARGET].type;
    p.index_type = operands[KY_SCATTER_INDEX].type;
    p.slots = operands[KY_SCATTER_TARGET].shape[indexing_.axis];
    p.count = indexing_.moved[indexing_.axis];
    check_source();
    if (operands[KY_SCATTER_WEIGHT].present()) check_weight();
    if (operands[KY_SCATTER_ARG].present()) check_arg();
    if (attribute<bool>(is_packed)) expect_slices("packed");
    if (packed != nullptr) use_packed_facts();

    // An index that wraps may rise while its slots fall.
    if (p.out_of_range == KY_RANGE_WRAP) p.sorted = 0;
    has_work = operands[KY_SCATTER_TARGET].count > 0 && operands[KY_SCATTER_INDEX].count > 0 &&
               p.src_slots > 0;
    out_of_range = p.out_of_range;
    operands[KY_SCATTER_INDEX].slots = p.slots;
    if (p.src_index_type != 0) operands[KY_SCATTER_SRC_INDEX].slots = p.src_slots;
  }

 private:
  std::unique_ptr<Call> clone() const override { return std::make_unique<ScatterCall>(*this); }
  double work() const override { return indexing_.work(operands[KY_SCATTER_TARGET].rank); }

  void expect_slices(const char* argument) const {
    if (indexing_.slices) return;
    fail(KY_ERROR_VALUE, "{} needs an index of 1 dimension, and index has the shape {}", argument,
         operands[KY_SCATTER_INDEX].shape_text());
  }

  void check_source() {
    const int rank = operands[KY_SCATTER_TARGET].rank;
    const Operand& src = operands[KY_SCATTER_SRC];
    src.expect_type(problem_.type, "target's type");
    problem_.src_slots = problem_.count;
    const Operand& src_index = operands[KY_SCATTER_SRC_INDEX];
    if (!src_index.present())
      return src.expect_broadcast(indexing_.moved, rank, "the updates' shape");

    expect_slices("src_index");
    src_index.expect_shape({problem_.count}, 1, "index's shape");
    src.expect_rank(rank, rank);
    Dims shape = indexing_.moved;
    problem_.src_slots = shape[indexing_.axis] = src.shape[indexing_.axis];
    problem_.src_index_type = src_index.type;
    src.expect_broadcast(shape, rank, "target's shape off the axis");
  }

  void check_weight() {
    const Operand& target = operands[KY_SCATTER_TARGET];
    const Operand& weight = operands[KY_SCATTER_WEIGHT];
    weight.expect_type(target.type, "target's type");
    expect_slices("weight");
    const bool is_kept = attribute<bool>(is_packed) && attribute<bool>(packs_weight);  // no heads
    if (weight.rank == 2 && target.rank == 3 && indexing_.axis == 0 && !is_kept) {
      weight.expect_shape({problem_.count, target.shape[1]}, 2, "one for each update and head");
    } else {
      weight.expect_shape({problem_.count}, 1, "one for each update");
    }
    problem_.has_weight = 1;
  }

  void check_arg() {
    if (problem_.reduce != KY_REDUCE_MIN && problem_.reduce != KY_REDUCE_MAX) {
      fail(KY_ERROR_VALUE, "arg is for min and max, and reduce is {}",
           nth_word(reduce_words, problem_.reduce));
    }
    const Operand& target = operands[KY_SCATTER_TARGET];
    Operand& arg = operands[KY_SCATTER_ARG];
    arg.expect_type(KY_I64, "as it holds positions");
    arg.match_shape(target.shape, target.rank, "target's shape");
    problem_.has_arg = 1;
  }

  /// Layouts hold only if src_index is in range as it stands. If not, the snapshot is a plain
  /// index.
  void use_packed_facts() {
    const Packed::IndexFacts& facts = *packed->index;
    Problem& p = problem_;
    if (facts.slots != p.slots) {
      fail(KY_ERROR_VALUE,
           "target has {} slots along axis {}; expected {}, the size that the index "
           "was packed for",
           p.slots, indexing_.axis, facts.slots);
    }
    attributes[range] = facts.out_of_range;
    attributes[sorted] = p.sorted = facts.sorted;
    p.packed = facts.least_source >= 0 && facts.greatest_source < p.src_slots;
    if (p.packed != 0) {
      p.out_of_range = facts.has_skips ? KY_RANGE_SKIP : KY_RANGE_UNCHECKED;
      p.constant_weight = has_weight(packed) ? 1 : 0;
      plan.layouts = &packed->layouts;
      plan.packed_slot = KY_SCATTER_PACKED;
    } else {
      p.out_of_range =
          facts.out_of_range == KY_RANGE_UNCHECKED ? KY_RANGE_ERROR : facts.out_of_range;
    }
  }

  [[nodiscard]] Offsets strides_along(int dim) const {
    const Operand &target = operands[KY_SCATTER_TARGET], &index = operands[KY_SCATTER_INDEX];
    const Operand &src = operands[KY_SCATTER_SRC], &weight = operands[KY_SCATTER_WEIGHT];
    const int weight_dim = dim == indexing_.axis          ? 0
                           : dim == 1 && weight.rank == 2 ? 1
                                                          : KY_MAX_RANK;
    return {target.strides[dim],
            indexing_.index_stride(index, dim),
            src.broadcast_stride(dim, target.rank),
            0,
            weight_dim < weight.rank ? weight.strides[weight_dim] : 0,
            operands[KY_SCATTER_ARG].broadcast_stride(dim, target.rank)};
  }

  void lower(const Context& /*context*/) override {
    Problem& p = problem_;
    plan.loop.clear();
    for (int dim = 0; dim < operands[KY_SCATTER_TARGET].rank; ++dim) {
      if (dim != indexing_.axis) plan.loop.add(indexing_.moved[dim], strides_along(dim));
    }
    const Box box(plan.loop, {p.count, strides_along(indexing_.axis)}, KY_SCATTER_TARGET);
    p.outer = box.outer.size;
    p.inner = box.inner.size;
    p.target = box.data_strides(KY_SCATTER_TARGET, p.slots);
    p.index = box.index_strides(KY_SCATTER_INDEX);
    p.src = box.data_strides(KY_SCATTER_SRC, p.src_slots);
    if (p.has_weight != 0) p.weight = box.index_strides(KY_SCATTER_WEIGHT);
    if (p.has_arg != 0) p.arg = box.data_strides(KY_SCATTER_ARG, p.slots);
    if (p.src_index_type != 0) {
      p.src_index_stride = p.count > 1 ? operands[KY_SCATTER_SRC_INDEX].strides[0] : 1;
    }
    plan.problem = &p;
    plan.key = classify(p, device == nullptr ? operands[KY_SCATTER_INDEX].data : nullptr);
  }

  Problem problem_{};
  Indexing indexing_;
};

const char* lay_out(ky_op_problem* p, const int64_t* sizes, int count) {
  const RowSample sample(description, *p, sizes, count);
  ky_layout &index = p->operands[KY_SCATTER_INDEX], &src = p->operands[KY_SCATTER_SRC];
  ky_layout &src_index = p->operands[KY_SCATTER_SRC_INDEX],
            &weight = p->operands[KY_SCATTER_WEIGHT];
  sample.set_rows(p->operands[KY_SCATTER_TARGET], sample.slots);
  sample.set_index(index);
  sample.set_rows(src, src_index.type != 0 ? sample.sources : sample.count);
  set_shape(src_index, {sample.count});
  sample.set_list(weight);
  // Products of numbers below 1 would sink into subnormals, which are slow.
  if (p->attributes[reduce] == double{KY_REDUCE_MUL})
    src.least = src.most = weight.least = weight.most = -1;
  p->bytes = sample.bytes_moved(p->type) + bytes_in(index) + bytes_in(src_index) + bytes_in(weight);
  return sample.trouble;
}

const BuiltIn listed{operation, with_call_of<ScatterCall>};

struct Vectors {
  void* target;
  int64_t size;
  const void *index, *values;
  int64_t count;
};

[[gnu::noinline]] ky_status add_in_general(ky_context* context, ky_type type, Vectors v,
                                           std::uint32_t flags) {
  return guard([&] {
    const ky_tensor target = ky_tensor_of(v.target, type, 1, &v.size, nullptr);
    const ky_tensor index = ky_tensor_of(v.index, KY_I64, 1, &v.count, nullptr);
    const ky_tensor values = ky_tensor_of(v.values, type, 1, &v.count, nullptr);
    const ky_scatter_options options{.size = sizeof options,
                                     .out_of_range = checked_flags(flags),
                                     .unique = (flags & KY_UNIQUE) != 0,
                                     .sorted = (flags & KY_SORTED) != 0};
    ScatterCall call(ScatterCall::arguments_of(&target, &index, &values, &options));
    perform(call, Context::of(context));
  });
}

template <ky_type Type>
[[gnu::always_inline]] inline ky_status add(ky_context* context, Vectors v, std::uint32_t flags) {
  const ky_range mode = range_in_flags(flags);
  const auto clear_of_target = [&](const void* input, ky_type type) {
    return input != nullptr &&
           !spans_meet(v.target, v.size * size_of(Type), input, v.count * size_of(type));
  };
  const Context* known = Context::existing(context);
  if (known != nullptr && are_sizes_below<56>(v.size, v.count) && mode >= 0 &&
      v.target != nullptr && clear_of_target(v.index, KY_I64) && clear_of_target(v.values, Type)) {
    static constexpr Problem vectors{.size = sizeof(Problem),
                                     .type = Type,
                                     .index_type = KY_I64,
                                     .outer = 1,
                                     .inner = 1,
                                     .target = {0, 1, 1},
                                     .index = {0, 1, 0},
                                     .src = {0, 1, 1}};
    Problem p = vectors;
    p.out_of_range = mode;
    p.unique = (flags & KY_UNIQUE) != 0;
    p.sorted = (flags & KY_SORTED) != 0 && mode != KY_RANGE_WRAP;
    p.count = p.src_slots = v.count;
    p.slots = v.size;
    const ClassKey key = classify(p, v.index);
    const std::array<const void*, KY_SCATTER_OPERANDS> slots{v.target, v.index, v.values};
    if (known->run_known({&operation, &p, key, const_cast<void* const*>(slots.data())})) {
      return KY_OK;
    }
  }
  return add_in_general(context, Type, v, flags);
}

}  // namespace

constinit const Description description({
    .size = sizeof(ky_op),
    .name = "scatter",
    .help = "Combines src into the slices or elements of target that index names",
    .operands = {{"target", KY_OPERAND_STRIDED | KY_OPERAND_UPDATED},
                 {"index", index_flags},
                 {"src", KY_OPERAND_STRIDED},
                 {"src_index", optional_flags | index_flags},
                 {"weight", optional_flags},
                 {"arg", optional_flags | output_flags, KY_TYPE_BIT(KY_I64)}},
    .attributes = {axis_attribute,
                   {"reduce", KY_ATTRIBUTE_WORD, 0, reduce_words, "How updates combine"},
                   range_attribute,
                   {"exclude_self", KY_ATTRIBUTE_FLAG, 0, nullptr,
                    "A slot that is hit forgets its old value"},
                   {"unique", KY_ATTRIBUTE_FLAG, 0, nullptr, "No slot is hit twice"},
                   {"sorted", KY_ATTRIBUTE_FLAG, 0, nullptr, "The index never falls"},
                   {"packed", KY_ATTRIBUTE_FLAG, 0, nullptr, "Snapshot the index beforehand"},
                   {"packed_weight", KY_ATTRIBUTE_FLAG, 0, nullptr,
                    "With `packed`, snapshot the weight too"},
                   RowSample::width_option,
                   RowSample::heads_option,
                   RowSample::outer_option,
                   RowSample::elementwise_option},
    .infer = infer_by<ScatterCall, description>,
    .reference = reference,
    .samples = "37x11; 50x9 --width 19 --reduce max --arg --index-type i32;"
               "40x13x7 --width 8 --heads 2 --src-index --weight --packed;"
               "60x11x9 --width 7 --src-index --weight --packed --packed-weight;"
               "9x7 --width 5 --outer 3 --elementwise --reduce mean --exclude-self --type f16;"
               "5000x700 --width 16 --sorted --type f64",
    .benchmarks = "50000x10000 --width 64; 50000x10000 --width 64 --sorted;"
                  "50000x10000 --width 64 --packed; 10000x2000; 10000x2000 --width 16;"
                  "10000x2000 --width 64; 500000x100000; 500000x100000 --width 16;"
                  "500000x100000 --width 64; 50000x10000 --sorted; 50000x10000 --packed",
    .shape = RowSample::shape,
    .lay_out = lay_out,
});

}  // namespace ky::core::scatter

using namespace ky::core;

ky_status ky_scatter(ky_context* context, const ky_tensor* target, const ky_tensor* index,
                     const ky_tensor* src, const ky_scatter_options* options) {
  return perform_typed<scatter::ScatterCall>(context, target, index, src, options);
}

ky_status ky_prepare_scatter(ky_context* context, const ky_tensor* target, const ky_tensor* index,
                             const ky_tensor* src, const ky_scatter_options* options,
                             ky_prepared** prepared) {
  return prepare_typed<scatter::ScatterCall>(context, prepared, target, index, src, options);
}

ky_status ky_scatter_add_f32(ky_context* context, float* target, int64_t size, const int64_t* index,
                             const float* values, int64_t count, uint32_t flags) {
  return scatter::add<KY_F32>(context, {target, size, index, values, count}, flags);
}

ky_status ky_scatter_add_f64(ky_context* context, double* target, int64_t size,
                             const int64_t* index, const double* values, int64_t count,
                             uint32_t flags) {
  return scatter::add<KY_F64>(context, {target, size, index, values, count}, flags);
}
