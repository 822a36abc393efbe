#include "ops/scatter/scatter_trial.hpp"

#include <cmath>

namespace ky::core::scatter {
namespace {

using detail::read;
using detail::Wide;

/// Integers are added and multiplied as unsigned, so that overflow wraps.
template <class W>
auto wrapping(W value) {
  if constexpr (std::is_integral_v<W>) {
    return static_cast<std::make_unsigned_t<W>>(value);
  } else {
    return value;
  }
}

/// One element of the target, as updates reach it.
template <class W>
struct Slot {
  W value{};
  std::int64_t terms = 0;  ///< how many values have taken part
  std::int64_t winner = -1;
  detail::LongSum<W> sum;

  void take(W update, std::int64_t position, const Problem& p) {
    const bool beats = (p.reduce == KY_REDUCE_MIN ? update < value : update > value) ||
                       (std::isnan(update) && !std::isnan(value));
    const bool compares = p.reduce == KY_REDUCE_MIN || p.reduce == KY_REDUCE_MAX;
    if (p.reduce == KY_REDUCE_ADD || p.reduce == KY_REDUCE_MEAN) {
      sum.add(update, detail::terms_per_run(p.type, p.reduce));
    } else if (terms == 0 || p.reduce == KY_REDUCE_ASSIGN || (compares && beats)) {
      value = update;
      winner = position;
    } else if (!compares) {
      value = static_cast<W>(wrapping(value) * wrapping(update));
    }
    ++terms;
  }

  [[nodiscard]] W result(ky_reduce reduce) const {
    return reduce == KY_REDUCE_MEAN ? sum.mean() : reduce == KY_REDUCE_ADD ? sum.total() : value;
  }
};

/// The long mean's updates, and the term at either end of its long slot.
constexpr std::int64_t long_count = 8200;
constexpr double long_ends = 0x1p15;

class ScatterTrial final : public Trial {
 public:
  ScatterTrial(const Problem& like, const Recipe& recipe, bool long_mean = false)
      : p_(like), recipe_(recipe), long_mean_(long_mean) {
    BoxSizes& sizes = recipe_.sizes;
    // A promise of unique slots holds only if there are enough of them.
    if (p_.unique != 0) sizes.slots = std::max(sizes.slots, sizes.count);
    if (p_.index.axis == 0) p_.unique = 0;
    p_.outer = sizes.outer;
    p_.count = sizes.count;
    p_.inner = sizes.inner;
    p_.slots = sizes.slots;
    p_.src_slots = p_.src_index_type != 0 ? sizes.other_slots : sizes.count;
    make_operands();
    if (!sizes.is_small() && !long_mean) return;

    for (SampleArray* array : arrays()) array->remember();
    if (!recipe.bad_index) detail::visit_type(p_.type, [&]<class T>(T) { run_reference<T>(); });
    target_.expect_present_contents();
    arg_.expect_present_contents();
  }

  [[nodiscard]] const void* problem() const override { return &p_; }
  [[nodiscard]] std::string describe() const override { return recipe_.sizes.describe(); }
  [[nodiscard]] double work() const override { return recipe_.sizes.work(); }

  [[nodiscard]] Slots slots() override {
    return {target_.data(),    index_.data(),  src_.data(),
            src_index_.data(), weight_.data(), arg_.data()};
  }

  void reset() override {
    for (const SampleArray* array : arrays()) array->restore();
  }

  [[nodiscard]] std::string fault(ky_status status, Rigour rigour) override {
    std::string fault = misconduct(status, recipe_.bad_index ? KY_ERROR_INDEX : KY_OK,
                                   {&index_, &src_, &src_index_, &weight_});
    if (fault.empty()) fault = target_.difference("target", tolerance(rigour));
    return fault.empty() ? arg_.difference("arg") : fault;
  }

 private:
  [[nodiscard]] std::optional<Tolerance> tolerance(Rigour rigour) const {
    if (!rigour.on_device || !is_floating(p_.type)) return std::nullopt;
    const bool rounds =
        p_.reduce == KY_REDUCE_ADD || p_.reduce == KY_REDUCE_MEAN || p_.reduce == KY_REDUCE_MUL;
    const double subnormal = p_.type == KY_F64 ? 0x1p-1022 : 0x1p-126;
    if (!rigour.any_order || !rounds) return Tolerance{0, subnormal};

    if (long_mean_) return Tolerance{1e-4 + epsilon(p_.type), 1e-4 * 2 * long_ends / long_count};

    const ky_type wide = p_.type == KY_F64 ? KY_F64 : KY_F32;
    const double drift = 4 * product(p_.count + 16) * epsilon(wide);
    const double floor = p_.reduce == KY_REDUCE_MUL ? subnormal : drift;
    return Tolerance{drift + epsilon(p_.type), floor + (p_.type == KY_F16 ? 0x1p-24 : 0)};
  }

  std::array<SampleArray*, 6> arrays() {
    return {&target_, &index_, &src_, &src_index_, &weight_, &arg_};
  }

  void make_operands() {
    Random random(p_.count * 1009 + p_.inner);
    target_ = box_array(p_.type, recipe_, p_.slots, p_.target, random);
    src_ = box_array(p_.type, recipe_, p_.src_slots, p_.src, random);
    index_ = index_array(recipe_,
                         {p_.index_type, KY_SCATTER_INDEX, p_.slots, p_.out_of_range,
                          p_.unique != 0, p_.sorted != 0},
                         p_.index, random);
    if (p_.src_index_type != 0) {
      // A packed src_index is in range wherever the index is.
      const ky_range mode = p_.packed != 0 ? KY_RANGE_UNCHECKED : p_.out_of_range;
      ky_box_strides strides{0, p_.src_index_stride, 0};
      src_index_ = index_array(
          recipe_, {p_.src_index_type, KY_SCATTER_SRC_INDEX, p_.src_slots, mode}, strides, random);
      p_.src_index_stride = strides.axis;
    }
    if (p_.has_weight != 0) weight_ = box_array(p_.type, recipe_, p_.count, p_.weight, random);
    if (p_.has_arg != 0) arg_ = box_array(KY_I64, recipe_, p_.slots, p_.arg, random);
    long_mean_ ? defeat_plain_mean(random) : season(random);
  }

  void season(Random& random) const {
    const bool compares = p_.reduce == KY_REDUCE_MIN || p_.reduce == KY_REDUCE_MAX;
    if (p_.reduce == KY_REDUCE_MEAN && !is_floating(p_.type)) {
      // Overflow is left to the long mean's trial.
      if (!recipe_.sizes.is_small()) return;
      for (const SampleArray* array : {&target_, &src_, &weight_}) {
        array->for_each(
            [&](const Triple& at) { array->set(at, product(random.below(201) - 100)); });
      }
    } else if (recipe_.spacing == Spacing::faithful) {
      if (p_.reduce != KY_REDUCE_MUL) return;
      // Repeated products would sink into subnormals, which are slow.
      for (const SampleArray* factors : {&src_, &weight_}) {
        factors->for_each([&](const Triple& at) { factors->set(at, -1); });
      }
    } else if (compares) {
      src_.for_each([&](const Triple& at) {
        const std::int64_t roll = random.below(64);
        if (roll < 16) src_.set(at, p_.reduce == KY_REDUCE_MAX ? 1 : -1);  // ties
        if (roll == 16 && is_floating(p_.type)) src_.set(at, std::nan(""));
      });
    }
  }

  /// Slot 0 gets two huge terms. The terms of slot 1 are each lost on its first, which its last
  /// cancels. Integers are of every size already.
  void defeat_plain_mean(Random& random) const {
    index_.for_each([&](const Triple& at) { index_.set(at, at[1] < 2 ? 0 : 1); });
    src_index_.for_each([&](const Triple& at) { src_index_.set(at, product(at[1])); });
    if (!is_floating(p_.type)) return;
    weight_.for_each([&](const Triple& at) { weight_.set(at, 1); });
    const double huge = p_.type == KY_F64 ? 0x1.8p1023 : p_.type == KY_F16 ? 0x1.8p15 : 0x1.8p127;
    src_.for_each([&](const Triple& at) {
      src_.set(at, at[1] < 2                 ? huge
                   : at[1] == 2              ? long_ends
                   : at[1] == long_count - 1 ? -long_ends
                                             : 0x1p-10 * (1.7 + random.real() / 4));
    });
  }

  template <class T>
  void run_reference() const {
    for (std::int64_t o = 0; o < p_.outer; ++o) {
      for (std::int64_t j = 0; j < p_.inner; ++j) run_reference_column<T>(o, j);
    }
  }

  template <class T>
  void run_reference_column(std::int64_t o, std::int64_t j) const {
    using W = Wide<T>;
    std::vector<Slot<W>> slots(p_.slots);
    for (std::int64_t i = 0; i < p_.count; ++i) {
      const std::int64_t to = slot_at(index_, {o, i, j}, p_.slots, p_.out_of_range);
      const std::int64_t from = p_.src_index_type != 0
                                    ? slot_at(src_index_, {0, i, 0}, p_.src_slots, p_.out_of_range)
                                    : i;
      if (to < 0 || from < 0) continue;
      W update = read(src_.at<T>({o, from, j}));
      if (p_.has_weight != 0) {
        update = static_cast<W>(wrapping(read(weight_.at<T>({o, i, j}))) * wrapping(update));
      }
      if (slots[to].terms == 0 && p_.exclude_self == 0) {
        slots[to].take(read(target_.at<T>({o, to, j})), -1, p_);
      }
      slots[to].take(update, i, p_);
    }
    for (std::int64_t to = 0; to < p_.slots; ++to) {
      if (slots[to].terms == 0) continue;
      detail::write(target_.at<T>({o, to, j}), slots[to].result(p_.reduce));
      if (p_.has_arg != 0) *arg_.at<std::int64_t>({o, to, j}) = slots[to].winner;
    }
  }

  Problem p_;
  Recipe recipe_;
  bool long_mean_;
  SampleArray target_, index_, src_, src_index_, weight_, arg_;
};

}  // namespace

std::unique_ptr<Trial> make_trial(const Problem& like, const Recipe& recipe) {
  return std::make_unique<ScatterTrial>(like, recipe);
}

std::unique_ptr<Trial> make_long_mean_trial(const Problem& like) {
  Problem varied = like;  // the verdict also serves callers who broadcast nothing along the axis
  for (std::int64_t* stride : {&varied.src.axis, &varied.index.axis, &varied.src_index_stride}) {
    if (*stride == 0) *stride = 2;
  }
  const BoxSizes sizes{std::min<std::int64_t>(like.outer, 2), long_count,
                       std::min<std::int64_t>(like.inner, 17), 2, long_count};
  return std::make_unique<ScatterTrial>(varied, Recipe{sizes}, true);
}

}  // namespace ky::core::scatter
