// Sums that stay accurate at any length, and the mean that follows from them. The core's reference
// and the plugins use these same operations in this same order, so that all get the same bits.
//
// A plain loop may lose half an ulp of its sum at each term, and stalls once terms are that small.
// So terms go in runs. Each run is a plain loop, and the runs' sums are added with compensation.
#pragma once

#include <kernelyard/detail/activation.hpp>
#include <limits>
#include <type_traits>

namespace ky::detail {

/// How many of a slot's terms a scatter adds in one plain loop: a power of two. A mean's run is off
/// by at most 2^-14 of its terms' magnitudes.
KY_ANYWHERE constexpr std::int64_t terms_per_run(ky_type type, ky_reduce reduce) {
  const bool half = type == KY_F16 || type == KY_BF16;
  if (reduce == KY_REDUCE_MEAN && (half || type == KY_F32)) return 1 << 10;
  if (reduce == KY_REDUCE_MEAN && type == KY_F64) return std::int64_t{1} << 39;
  return reduce == KY_REDUCE_ADD && half ? 1 << 16 : std::int64_t{1} << 62;
}

/// Kahan's summation, of numbers or vectors. A single term comes out to the bit.
template <class V>
struct CompensatedSum {
  V total = -V{}, excess{};

  [[gnu::always_inline]] KY_ANYWHERE void add(V term) {
    const V corrected = term - excess, next = total + corrected, error = next - total - corrected;
    excess = error - error == V{} ? error : V{};  // an infinity has none
    total = next;
  }
};

/// One element's terms, of a floating type.
template <class W>
class LongSum {
 public:
  KY_ANYWHERE void add(W term, std::int64_t run_terms) {
    plain_.run += term;
    scaled_.run += term * scale;
    if ((++terms_ & (run_terms - 1)) == 0) end_run();
  }

  /// For kernels that may add in any order.
  KY_ANYWHERE void add(const LongSum& other) {
    end_run();
    plain_.ended.add(other.plain_.total());
    scaled_.ended.add(other.scaled_.total());
    terms_ += other.terms_;
  }

  [[nodiscard]] KY_ANYWHERE W total() const { return plain_.total(); }

  /// Where the sum is not finite, that of the terms scaled down takes its place.
  [[nodiscard]] KY_ANYWHERE W mean() const {
    constexpr W most = std::numeric_limits<W>::max() * scale;
    const W sum = total();
    if (sum - sum == 0) return sum / static_cast<W>(terms_);
    const W mean = scaled_.total() / static_cast<W>(terms_);
    if (mean - mean != 0) return mean;
    return (mean > most ? most : mean < -most ? -most : mean) / scale;
  }

 private:
  static constexpr W scale = 0x1p-64;

  struct Runs {
    W run = -W{0};
    CompensatedSum<W> ended;

    KY_ANYWHERE void end() {
      ended.add(run);
      run = -W{0};
    }

    [[nodiscard]] KY_ANYWHERE W total() const {
      Runs all = *this;
      all.end();
      return all.ended.total;
    }
  };

  KY_ANYWHERE void end_run() {
    plain_.end();
    scaled_.end();
  }

  Runs plain_, scaled_;
  std::int64_t terms_ = 0;
};

/// The same for integers, whose sum is exact and whose mean is rounded down.
template <class W>
requires std::is_integral_v<W>
class LongSum<W> {
 public:
  KY_ANYWHERE void add(W term, std::int64_t /*run_terms*/) {
    sum_ += term;
    ++terms_;
  }

  KY_ANYWHERE void add(const LongSum& other) {
    sum_ += other.sum_;
    terms_ += other.terms_;
  }

  [[nodiscard]] KY_ANYWHERE W total() const { return static_cast<W>(sum_); }

  [[nodiscard]] KY_ANYWHERE W mean() const {
    const auto rounded_down = [&](auto sum) { return sum < 0 ? ~(~sum / terms_) : sum / terms_; };
    const auto narrow = static_cast<std::int64_t>(sum_);  // which divides far more quickly
    return static_cast<W>(narrow == sum_ ? rounded_down(narrow) : rounded_down(sum_));
  }

 private:
  __int128_t sum_ = 0;
  std::int64_t terms_ = 0;
};

/// How many products of a gather_dot are added in one plain loop, or in each lane of one.
inline constexpr std::int64_t products_per_run = 1 << 12;

}  // namespace ky::detail
