// Scatter as the selector sees it: its classes' names, sample problems and stand-ins.
#include "ops/indexing/index_sweep.hpp"
#include "ops/names.hpp"
#include "ops/operations.hpp"
#include "ops/scatter/scatter_trial.hpp"

namespace ky::core::scatter {
namespace {

const Problem& problem_of(const Request& request) {
  return *static_cast<const Problem*>(request.problem);
}

BoxSizes sizes_of(const Problem& p) {
  const std::int64_t src_slots = p.src_index_type != 0 ? std::max<std::int64_t>(p.src_slots, 1) : 0;
  return {p.outer, p.count, p.inner, p.slots, src_slots};
}

std::string class_name(const Problem& p, const IndexPattern& pattern) {
  std::string name =
      text("{} {}", reduce_name(p.reduce),
           box_class_name(p.type, p.index_type, {p.outer, p.count, p.inner}, p.out_of_range,
                          indexed_level(p.type, p.count, p.slots, p.inner)));
  const auto mention = [&](bool applies, const std::string& word) {
    if (applies) name += text(" {}", word);
  };
  mention(is_dense(p), "dense");
  mention(has_pattern(p), text("{}/{}", pattern.skew_name(), pattern.locality_name()));
  mention(moves_elements(p.index), "elements");
  mention(!is_contiguous(p.index, moves_elements(p.index) ? p.inner : 1), "index=strided");
  mention(!is_contiguous(p.target, p.inner), "target=strided");
  mention(!is_contiguous(p.src, p.inner), "src=strided");
  mention(p.src_index_type != 0, text("src_index={}", type_name(p.src_index_type)));
  mention(p.has_weight != 0, p.weight.inner != 0 ? "weight=elements" : "weight");
  mention(p.exclude_self != 0, "exclude_self");
  mention(p.has_arg != 0, "arg");
  mention(p.unique != 0, "unique");
  mention(p.sorted != 0, "sorted");
  mention(p.packed != 0, "packed");
  mention(is_long_mean(p), "long");
  return name;
}

std::string example(const Problem& p, const IndexPattern& pattern) {
  std::vector<std::string> fields{
      text(R"("type":"{}","index_type":"{}","reduce":"{}","out_of_range":"{}")", type_name(p.type),
           type_name(p.index_type), reduce_name(p.reduce), range_name(p.out_of_range)),
      text(R"("include_self":{},"unique":{},"sorted":{},"packed":{})", p.exclude_self == 0,
           p.unique != 0, p.sorted != 0, p.packed != 0),
      text(R"("outer":{},"count":{},"inner":{},"slots":{},"src_slots":{})", p.outer, p.count,
           p.inner, p.slots, p.src_slots),
      text(R"("skew":"{}","locality":"{}")", pattern.skew_name(), pattern.locality_name()),
      strides_json("target", p.target),
      strides_json("index", p.index),
      strides_json("src", p.src)};
  if (p.src_index_type != 0) {
    fields.push_back(text(R"("src_index_type":"{}")", type_name(p.src_index_type)));
  }
  if (p.has_weight != 0) fields.push_back(strides_json("weight", p.weight));
  if (p.has_arg != 0) fields.push_back(strides_json("arg", p.arg));
  return text("{{{}}}", join(fields, ","));
}

class ScatterOperation final : public Operation {
 public:
  constexpr ScatterOperation() : Operation("scatter", "scatter") {}

  [[nodiscard]] Profile profile(const Request& request) const override {
    const Problem& p = problem_of(request);
    const IndexPattern pattern = pattern_of(p, request.slots[KY_SCATTER_INDEX]);
    return {p.type,
            class_name(p, pattern),
            example(p, pattern),
            sizes_of(p).work(),
            sizes_of(p).bytes(size_of(p.type)),
            p.packed != 0 ? KY_SCATTER_PACKED : -1};
  }

  [[nodiscard]] Footprint footprint(void* problem) const override {
    Problem& p = *static_cast<Problem*>(problem);
    const Triple moved{p.outer, p.count, p.inner}, whole{p.outer, p.slots, p.inner};
    std::vector<Extent> all{
        {KY_SCATTER_TARGET, p.type, Access::update, box_sides(whole, p.target)},
        {KY_SCATTER_INDEX, p.index_type, Access::read, box_sides(moved, p.index)},
        {KY_SCATTER_SRC, p.type, Access::read, box_sides({p.outer, p.src_slots, p.inner}, p.src)}};
    if (p.src_index_type != 0) {
      all.push_back(
          {KY_SCATTER_SRC_INDEX, p.src_index_type, Access::read, {{p.count, &p.src_index_stride}}});
    }
    if (p.has_weight != 0) {
      all.push_back({KY_SCATTER_WEIGHT, p.type, Access::read, box_sides(moved, p.weight)});
    }
    if (p.has_arg != 0) {
      all.push_back({KY_SCATTER_ARG, KY_I64, Access::update, box_sides(whole, p.arg)});
    }
    return {all, p.packed != 0 ? KY_SCATTER_PACKED : -1};
  }

  [[nodiscard]] Trials samples(const Request& request) const override {
    const Problem& p = problem_of(request);
    Trials trials;
    for (const Recipe& recipe : sample_recipes(sizes_of(p), p.out_of_range)) {
      trials.push_back(make_trial(p, recipe));
    }
    if (is_long_mean(p)) trials.push_back(make_long_mean_trial(p));
    return trials;
  }

  [[nodiscard]] std::unique_ptr<Trial> stand_in(const Request& request,
                                                StandInLimits limits) const override {
    const Problem& p = problem_of(request);
    return make_trial(p, {sizes_of(p).stand_in(size_of(p.type), limits), Spacing::faithful,
                          request.slots, p.count});
  }
};

Problem dense_scatter(ky_type type, std::int64_t count, std::int64_t width) {
  return {.size = sizeof(Problem),
          .type = type,
          .index_type = KY_I64,
          .outer = 1,
          .count = count,
          .inner = width,
          .slots = swept_slots,
          .src_slots = count,
          .target = dense_box(swept_slots, width),
          .index = {0, 1, 0},
          .src = dense_box(count, width)};
}

template <class Add>
void add_scatter_kinds(const Add& add) {
  const auto gathered = [](Problem& p) {
    p.src_index_type = KY_I64;
    p.src_index_stride = 1;
  };
  const auto packed = [](Problem& p) { p.packed = 1, p.out_of_range = KY_RANGE_UNCHECKED; };
  for (ky_reduce reduce = KY_REDUCE_MUL; reduce <= KY_REDUCE_ASSIGN; ++reduce) {
    add(reduce_name(reduce), [&](auto& p) { p.reduce = reduce; });
  }
  add("mean, exclude_self", [](auto& p) { p.reduce = KY_REDUCE_MEAN, p.exclude_self = 1; });
  add("max, arg", [](auto& p) { p.reduce = KY_REDUCE_MAX, p.has_arg = 1, p.arg = p.target; });
  add("unique", [](auto& p) { p.unique = 1; });
  add("sorted", [](auto& p) { p.sorted = 1; });
  add("src_index, weight", [&](auto& p) { gathered(p), p.has_weight = 1, p.weight = {0, 1, 0}; });
  add("packed", packed);
  add("packed, src_index", [&](auto& p) { packed(p), gathered(p); });
}

constinit const ScatterOperation operation;

}  // namespace

void sweep(SweepBuilder& builder) {
  sweep_widths(builder, dense_scatter, [](const auto& add, std::int64_t width) {
    add_index_kinds(add, width);
    add_scatter_kinds(add);
  });
}

}  // namespace ky::core::scatter

const ky::core::Operation& ky::core::scatter_operation = scatter::operation;
