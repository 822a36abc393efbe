// gather_dot as the selector sees it: its classes' names, its trials and their reference.
#include <cmath>

#include "ops/gather_dot/gather_dot_problem.hpp"
#include "ops/indexing/index_sample.hpp"
#include "ops/indexing/index_sweep.hpp"
#include "ops/names.hpp"
#include "ops/operations.hpp"

namespace ky::core::gather_dot {
namespace {

class GatherDotTrial final : public Trial {
 public:
  GatherDotTrial(const Problem& like, const Recipe& recipe) : p_(like), recipe_(recipe) {
    const BoxSizes& sizes = recipe.sizes;
    p_.outer = sizes.outer;
    p_.count = sizes.count;
    p_.inner = sizes.inner;
    Random random(p_.count * 1009 + p_.inner);
    Recipe one_wide = recipe;
    one_wide.sizes.inner = 1;
    out_ = box_array(p_.type, one_wide, p_.count, p_.out, random);
    const auto make = [&](ky_indexed_rows& rows, std::int64_t slots, int index_slot) {
      ky_box_strides strides{0, rows.index_stride, 0};
      Side side{box_array(p_.type, recipe, rows.slots = slots, rows.strides, random),
                index_array(one_wide, {rows.index_type, index_slot, slots, p_.out_of_range},
                            strides, random)};
      rows.index_stride = strides.axis;
      return side;
    };
    a_ = make(p_.a, sizes.slots, KY_GATHER_DOT_A_INDEX);
    b_ = make(p_.b, sizes.other_slots, KY_GATHER_DOT_B_INDEX);
    if (!sizes.is_small()) return;
    for (SampleArray* array : arrays()) array->remember();
  }

  [[nodiscard]] const void* problem() const override { return &p_; }
  [[nodiscard]] std::string describe() const override { return recipe_.sizes.describe(); }
  [[nodiscard]] double work() const override { return recipe_.sizes.work(); }

  [[nodiscard]] Slots slots() override {
    return {out_.data(), a_.rows.data(), a_.index.data(), b_.rows.data(), b_.index.data()};
  }

  void reset() override {
    for (const SampleArray* array : arrays()) array->restore();
  }

  [[nodiscard]] std::string fault(ky_status status, Rigour rigour) override {
    std::string fault = misconduct(status, recipe_.bad_index ? KY_ERROR_INDEX : KY_OK,
                                   {&a_.rows, &a_.index, &b_.rows, &b_.index});
    if (!fault.empty() || !recipe_.sizes.is_small()) return fault;
    if (recipe_.bad_index) return out_.changed() ? "it wrote before it checked the indices" : "";
    out_.for_each([&](const Triple& at) {
      if (!fault.empty()) return;
      fault = detail::visit_type(p_.type, [&]<class T>(T) { return judge<T>(at, rigour.exact); });
    });
    return fault.empty() && out_.changed_between_elements() ? "it wrote outside out" : fault;
  }

 private:
  struct Side {
    SampleArray rows, index;
  };

  std::array<SampleArray*, 5> arrays() { return {&out_, &a_.rows, &a_.index, &b_.rows, &b_.index}; }

  /// The documented order is the plain loop: each product rounded, and added in turn.
  template <class T>
  [[nodiscard]] std::string judge(const Triple& at, bool exact) const {
    using W = std::conditional_t<std::is_same_v<T, double>, double, float>;
    const std::int64_t a = slot_at(a_.index, at, p_.a.slots, p_.out_of_range);
    const std::int64_t b = slot_at(b_.index, at, p_.b.slots, p_.out_of_range);
    W sum = 0, size = 0;
    for (std::int64_t j = 0; j < p_.inner && a >= 0 && b >= 0; ++j) {
      const W term = static_cast<W>(detail::read(a_.rows.at<T>({at[0], a, j}))) *
                     static_cast<W>(detail::read(b_.rows.at<T>({at[0], b, j})));
      sum += term;
      size += std::abs(term);
    }
    const double rounding = detail::is_half<T> ? std::abs(sum) / 128 + 0x1p-24 : 0;
    const double order =
        exact ? 0 : product(p_.inner + 2) * std::numeric_limits<W>::epsilon() * size;
    const double got = out_.get(at);
    return std::abs(got - sum) <= rounding + order ? "" : mismatch("out", at, got, sum);
  }

  Problem p_;
  Recipe recipe_;
  SampleArray out_;
  Side a_, b_;
};

class GatherDotOperation final : public Operation {
 public:
  constexpr GatherDotOperation() : Operation("gather_dot", "gather_dot") {}

  [[nodiscard]] Profile profile(const Request& request) const override {
    const Problem& p = problem_of(request);
    const auto side = [](const ky_indexed_rows& rows) {
      return text(R"({{{},"slots":{},"index_type":"{}"}})", strides_json("strides", rows.strides),
                  rows.slots, type_name(rows.index_type));
    };
    return {p.type,
            text("{} b_index={}{}",
                 box_class_name(p.type, p.a.index_type, {p.outer, p.count, p.inner}, p.out_of_range,
                                level_of(p)),
                 type_name(p.b.index_type), is_strided(p) ? " strided" : ""),
            text(R"({{"type":"{}","out_of_range":"{}","outer":{},"count":{},"inner":{},)"
                 R"({},"a":{},"b":{}}})",
                 type_name(p.type), range_name(p.out_of_range), p.outer, p.count, p.inner,
                 strides_json("out", p.out), side(p.a), side(p.b)),
            sizes_of(p).work(), sizes_of(p).bytes(size_of(p.type))};
  }

  [[nodiscard]] Footprint footprint(void* problem) const override {
    Problem& p = *static_cast<Problem*>(problem);
    const auto rows = [&](int slot, ky_indexed_rows& side) {
      return Extent{slot, p.type, Access::read,
                    box_sides({p.outer, side.slots, p.inner}, side.strides)};
    };
    const auto index = [&](int slot, ky_indexed_rows& side) {
      return Extent{slot, side.index_type, Access::read, {{p.count, &side.index_stride}}};
    };
    return {{{KY_GATHER_DOT_OUT, p.type, Access::write, box_sides({p.outer, p.count, 1}, p.out)},
             rows(KY_GATHER_DOT_A, p.a),
             index(KY_GATHER_DOT_A_INDEX, p.a),
             rows(KY_GATHER_DOT_B, p.b),
             index(KY_GATHER_DOT_B_INDEX, p.b)}};
  }

  [[nodiscard]] const char* objection_to_order(const void* problem) const override {
    return static_cast<const Problem*>(problem)->inner > 1 << 14
               ? "adds in one plain loop, which loses accuracy on rows this long"
               : nullptr;
  }

  [[nodiscard]] Trials samples(const Request& request) const override {
    const Problem& p = problem_of(request);
    Trials trials;
    for (const Recipe& recipe : sample_recipes(sizes_of(p), p.out_of_range)) {
      trials.push_back(std::make_unique<GatherDotTrial>(p, recipe));
    }
    return trials;
  }

  [[nodiscard]] std::unique_ptr<Trial> stand_in(const Request& request,
                                                StandInLimits limits) const override {
    const Problem& p = problem_of(request);
    return std::make_unique<GatherDotTrial>(p, Recipe{sizes_of(p).stand_in(size_of(p.type), limits),
                                                      Spacing::faithful, request.slots, p.count});
  }

 private:
  static const Problem& problem_of(const Request& request) {
    return *static_cast<const Problem*>(request.problem);
  }
  static BoxSizes sizes_of(const Problem& p) {
    return {p.outer, p.count, p.inner, p.a.slots, std::max<std::int64_t>(p.b.slots, 1)};
  }
};

Problem dense_gather_dot(ky_type type, std::int64_t count, std::int64_t width) {
  const ky_indexed_rows rows{dense_box(swept_slots, width), swept_slots, 1, KY_I64};
  return {sizeof(Problem), type, KY_RANGE_ERROR, 1, count, width, {0, 1, 0}, rows, rows};
}

template <class Add>
void add_gather_dot_kinds(const Add& add) {
  add("i32 a_index, wrap",
      [](auto& p) { p.a.index_type = KY_I32, p.out_of_range = KY_RANGE_WRAP; });
  add("skip", [](auto& p) { p.out_of_range = KY_RANGE_SKIP; });
  add("unchecked", [](auto& p) { p.out_of_range = KY_RANGE_UNCHECKED; });
  add("heads", [](auto& p) { p.outer = 2, p.out = {1, 2, 0}; });
  add("negative strides", [](auto& p) { p.a.strides = {0, -256, 2}; });
  add("reproducible", [](auto&) {});
}

constinit const GatherDotOperation operation;

}  // namespace

void sweep(SweepBuilder& builder) {
  if (!is_floating(builder.type())) return;
  sweep_widths(builder, dense_gather_dot,
               [](const auto& add, std::int64_t) { add_gather_dot_kinds(add); });
}

}  // namespace ky::core::gather_dot

const ky::core::Operation& ky::core::gather_dot_operation = gather_dot::operation;
