#include "ops/lstm/lstm_trial.hpp"

#include <cmath>
#include <cstring>
#include <kernelyard/detail/lstm_cell.hpp>

#include "ops/ordered_activations.hpp"

namespace ky::core::lstm {
namespace {

constexpr double f32_epsilon = 0x1p-23;

/// One unit of one sequence, in double precision.
struct Cell {
  double h, c;
  double error = 0;  ///< by which a kernel's h and c may be off

  /// Neither activation magnifies an error. A device's own may be off by some ulp.
  void advance(const std::array<double, 4>& gates, double gate_error) {
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    error += (gate_error + 16 * f32_epsilon) * (2 + std::abs(c));
    c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * std::tanh(gates[2]);
    h = sigmoid(gates[3]) * std::tanh(c);
  }
};

/// Each index below `count`, or if that costs too much, the first, a middle one and the last.
std::vector<int64_t> to_check(int64_t count, bool all) {
  std::vector<int64_t> indices;
  const int64_t step = all ? 1 : std::max<int64_t>(count / 2, 1);
  for (int64_t i = 0; i < count - 1; i += step) indices.push_back(i);
  indices.push_back(count - 1);
  return indices;
}

/// What the two kinds of trial share: all operands but the weights, as [steps, batch, features].
template <class AnyProblem>
class SequenceTrial : public Trial {
 public:
  [[nodiscard]] const void* problem() const override { return &p_; }
  [[nodiscard]] double work() const override { return work_of(p_); }

  void reset() override {
    for (const SampleArray* array : {&y_, &x_, &h0_, &c0_, &hn_, &cn_, &lengths_}) array->restore();
  }

 protected:
  SequenceTrial(const AnyProblem& like, int64_t steps, Spacing spacing)
      : p_(like), steps_(steps), spacing_(spacing), is_small_(work_of(like) < 5e4) {
    y_ = make(p_.y, steps, p_.hidden);
    if (p_.has_h0 != 0) h0_ = make(p_.h0, 1, p_.hidden);
    if (p_.has_c0 != 0) c0_ = make(p_.c0, 1, p_.hidden);
    hn_ = make(p_.hn, 1, p_.hidden);
    cn_ = make(p_.cn, 1, p_.hidden);
    if (p_.has_lengths != 0) lengths_ = make_dense(KY_I32, p_.batch);
  }

  SampleArray make(ky_lstm_strides& s, int64_t steps, int64_t features) {
    SampleArray array(KY_F32, {steps, p_.batch, features}, {s.step, s.sequence, s.feature},
                      spacing_, random_);
    s = {array.strides()[0], array.strides()[1], array.strides()[2]};
    return array;
  }

  SampleArray make_dense(ky_type type, int64_t count) {
    return {type, {1, 1, count}, {0, 0, 1}, Spacing::faithful, random_};
  }

  /// Ends construction.
  void remember() {
    for (SampleArray* array : {&y_, &x_, &h0_, &c0_, &hn_, &cn_, &lengths_}) {
      if (is_small_ && array->data() != nullptr) array->remember();
    }
  }

  [[nodiscard]] Slots common_slots() const {
    return {y_.data(), x_.data(), h0_.data(), c0_.data(), hn_.data(), cn_.data(), lengths_.data()};
  }

  [[nodiscard]] int64_t length(int64_t sequence) const {
    return p_.has_lengths != 0 ? static_cast<int64_t>(lengths_.get({0, 0, sequence})) : steps_;
  }

  [[nodiscard]] Cell initial(int64_t sequence, int64_t unit) const {
    return {p_.has_h0 != 0 ? h0_.get({0, sequence, unit}) : 0,
            p_.has_c0 != 0 ? c0_.get({0, sequence, unit}) : 0};
  }

  /// Keeps the first mismatch.
  void expect(const char* name, const SampleArray& array, const Triple& at, double value,
              double error) {
    const double got = array.get(at);
    const bool right = std::isnan(value) ? std::isnan(got) : std::abs(got - value) <= error;
    if (!right && fault_.empty()) fault_ = mismatch(name, at, got, value);
  }

  void expect_final(int64_t sequence, int64_t unit, const Cell& cell) {
    expect("hn", hn_, {0, sequence, unit}, cell.h, cell.error);
    expect("cn", cn_, {0, sequence, unit}, cell.c, cell.error);
  }

  template <class Check>
  std::string judge(ky_status status, const Check& check_sequence) {
    fault_ = misconduct(status, KY_OK, {&x_, &h0_, &c0_, &lengths_});
    if (!fault_.empty()) return fault_;
    for (const int64_t sequence : to_check(p_.batch, is_small_)) check_sequence(sequence);
    const bool strays = y_.changed_between_elements() || hn_.changed_between_elements() ||
                        cn_.changed_between_elements();
    return fault_.empty() && strays ? "it wrote outside an output" : fault_;
  }

  AnyProblem p_;
  int64_t steps_;
  Spacing spacing_;
  bool is_small_;
  Random random_{static_cast<std::uint64_t>(p_.batch * 1009 + p_.hidden)};
  SampleArray y_, x_, h0_, c0_, hn_, cn_, lengths_;
  std::string fault_;
};

/// Each step is checked by itself, from the h that the kernel gave for the step before. Any unit
/// can then be checked without the others, and errors don't pile up.
class LstmTrial final : public SequenceTrial<Problem> {
 public:
  LstmTrial(const Problem& like, Spacing spacing)
      : SequenceTrial(like, like.steps, spacing),
        depth_(p_.input + p_.hidden),
        weights_(make_dense(p_.type, depth_ * 4 * p_.hidden)),
        bias_(make_dense(KY_F32, 4 * p_.hidden)),
        units_(to_check(p_.hidden, is_small_)) {
    x_ = make(p_.x, p_.steps, p_.input);
    p_.host_lengths = static_cast<const std::int32_t*>(lengths_.data());
    if (p_.has_lengths != 0) draw_lengths();
    scale_weights();
    for (const int64_t unit : units_) {
      for (int64_t column = unit; column < 4 * p_.hidden; column += p_.hidden) {
        for (int64_t k = 0; k < depth_; ++k) {
          columns_.push_back(weights_.get({0, 0, k * 4 * p_.hidden + column}));
        }
      }
    }
    remember();
  }

  [[nodiscard]] Slots slots() override {
    Slots slots = common_slots();
    slots[KY_LSTM_WEIGHTS] = weights_.data();
    slots[KY_LSTM_BIAS] = bias_.data();
    return slots;
  }

  [[nodiscard]] std::string describe() const override {
    return text("steps={} batch={} input={} hidden={}", p_.steps, p_.batch, p_.input, p_.hidden);
  }

  [[nodiscard]] std::string fault(ky_status status, Rigour /*rigour*/) override {
    return judge(status, [&](int64_t sequence) { check(sequence); });
  }

 private:
  /// A stand-in's sequences are nearly whole, so that its time is in proportion to its size.
  void draw_lengths() {
    const bool sample = spacing_ == Spacing::awkward;
    const int64_t choices = (sample ? p_.steps : p_.steps / 4) + 1;
    for (int64_t sequence = 0; sequence < p_.batch; ++sequence) {
      const int64_t length = p_.steps - (sequence == p_.batch / 2 ? 0 : random_.below(choices));
      lengths_.set({0, 0, sequence}, static_cast<double>(length));
      for (int64_t step = length; sample && step < p_.steps; ++step) {
        x_.set({step, sequence, 0}, NAN);
      }
    }
  }

  /// To a trained model's size. Larger ones would saturate the gates, and hide what went into them.
  void scale_weights() {
    constexpr int64_t period = 4099;
    const int64_t count = depth_ * 4 * p_.hidden, element = size_of(p_.type);
    const double scale = 2 / std::sqrt(static_cast<double>(depth_));
    for (int64_t i = 0; i < std::min(count, period); ++i) {
      weights_.set({0, 0, i}, scale * random_.real());
    }
    auto* bytes = static_cast<std::byte*>(weights_.data());
    for (int64_t done = period; done < count; done += period) {
      std::memcpy(bytes + done * element, bytes, std::min(period, count - done) * element);
    }
  }

  void advance(Cell& cell, std::size_t nth_unit, const std::vector<double>& row) const {
    std::array<double, 4> gates{};
    double largest = 0;
    for (int gate = 0; gate < 4; ++gate) {
      const double* column = &columns_[(nth_unit * 4 + gate) * depth_];
      double sum = bias_.get({0, 0, gate * p_.hidden + units_[nth_unit]}), size = std::abs(sum);
      for (int64_t k = 0; k < depth_; ++k) {
        sum += row[k] * column[k];
        size += std::abs(row[k] * column[k]);
      }
      gates.at(gate) = sum;
      largest = std::max(largest, size);
    }
    cell.advance(gates, (4 + std::sqrt(static_cast<double>(depth_))) * f32_epsilon * largest);
  }

  void check(int64_t sequence) {
    std::vector<Cell> cells(units_.size());
    std::vector<double> row(depth_);
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = initial(sequence, units_[i]);
    for (int64_t k = 0; k < p_.hidden; ++k) row[p_.input + k] = initial(sequence, k).h;
    const int64_t steps = length(sequence);
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t step = p_.reverse != 0 ? steps - 1 - done : done;
      for (int64_t k = 0; k < p_.input; ++k) row[k] = x_.get({step, sequence, k});
      for (std::size_t i = 0; i < cells.size(); ++i) {
        advance(cells[i], i, row);
        expect("y", y_, {step, sequence, units_[i]}, cells[i].h, cells[i].error);
      }
      for (int64_t k = 0; k < p_.hidden; ++k) row[p_.input + k] = y_.get({step, sequence, k});
    }
    for (std::size_t i = 0; i < cells.size(); ++i) {
      expect_final(sequence, units_[i], cells[i]);
      for (int64_t step = steps; step < p_.steps; ++step) {
        expect("y", y_, {step, sequence, units_[i]}, 0, 0);
      }
    }
  }

  int64_t depth_;
  SampleArray weights_, bias_;
  std::vector<int64_t> units_;   ///< those that are checked
  std::vector<double> columns_;  ///< their weights, gate by gate
};

/// The gates take the place of x.
class GatesTrial final : public SequenceTrial<GatesProblem> {
 public:
  GatesTrial(const GatesProblem& like, Spacing spacing) : SequenceTrial(like, 1, spacing) {
    x_ = make(p_.gates, 1, 4 * p_.hidden);
    p_.step = p_.has_lengths != 0 ? 2 : 0;
    for (int64_t sequence = 0; p_.has_lengths != 0 && sequence < p_.batch; ++sequence) {
      lengths_.set({0, 0, sequence}, static_cast<double>((sequence + 3) % 5));
    }
    constexpr std::array<double, 7> extremes{NAN, 12, -12, 1e30, -1e30, INFINITY, -INFINITY};
    if (spacing == Spacing::awkward) {
      x_.for_each([&](const Triple& at) {
        if (random_.below(12) == 0) x_.set(at, extremes.at(random_.below(extremes.size())));
      });
    }
    remember();
  }

  [[nodiscard]] Slots slots() override { return common_slots(); }

  [[nodiscard]] std::string describe() const override {
    return text("batch={} hidden={}", p_.batch, p_.hidden);
  }

  [[nodiscard]] std::string fault(ky_status status, Rigour rigour) override {
    return judge(status, [&](int64_t sequence) {
      const bool alive = p_.step < length(sequence);
      for (const int64_t unit : to_check(p_.hidden, is_small_)) {
        Cell cell = initial(sequence, unit);
        const auto gate = [&](int n) { return x_.get({0, sequence, n * p_.hidden + unit}); };
        const std::array gates{gate(0), gate(1), gate(2), gate(3)};
        if (alive && rigour.exact) cell = exactly(gates, cell.c);
        if (alive && !rigour.exact) cell.advance(gates, 0);
        if (alive && rigour.on_device) cell.error += 0x1p-126;
        expect("y", y_, {0, sequence, unit}, alive ? cell.h : 0, cell.error);
        expect_final(sequence, unit, cell);
      }
    });
  }

 private:
  /// The reproducible order of operations.
  static Cell exactly(const std::array<double, 4>& gates, double old_c) {
    const auto gate = [&](int n) { return static_cast<float>(gates.at(n)); };
    const auto [h, c] =
        detail::LstmCell<FusedScalar<float>>::after(static_cast<float>(old_c), gate);
    return {h, c};
  }
};

}  // namespace

std::unique_ptr<Trial> make_trial(const Problem& like, Spacing spacing) {
  return std::make_unique<LstmTrial>(like, spacing);
}

std::unique_ptr<Trial> make_trial(const GatesProblem& like, Spacing spacing) {
  return std::make_unique<GatesTrial>(like, spacing);
}

}  // namespace ky::core::lstm
