// Every LSTM kernel, and every gate step in a composed LSTM, against the reference. The conformance
// suite's candidates runs them, so KY_TEST_DEVICE and KY_TEST_PLUGIN_PATH choose whose they are.
#include <algorithm>
#include <cfenv>
#include <cfloat>

#include "conformance/candidates.hpp"
#include "lstm/model.hpp"
#include "support/catch.hpp"

namespace ky::test {
namespace {

bool on_device() { return !device_under_test().empty(); }

/// Puts the same trials to the fused kernels, if there are any, and then to the gate steps.
template <class Examine>
void for_both_kinds(const Examine& examine, int least_trials = 1) {
  for (const std::string op : {"lstm", "lstm_gates"}) {
    Candidates candidates(op);
    Random random(op.size());
    examine(candidates, random);
    INFO(op);
    CHECK(candidates.faults(least_trials) == "");
  }
}

TEST_CASE("every LSTM kernel is right on random problems") {
  for_both_kinds(
      [](Candidates& candidates, Random& random) {
        for (int i = 0; i < (on_device() ? 60 : 200); ++i) {
          if (candidates.wants_next())
            candidates.examine(random_lstm(random, candidates.context()));
        }
      },
      10);
}

TEST_CASE("every LSTM kernel is right for each height of a strip and each part of a panel") {
  for_both_kinds([](Candidates& candidates, Random& random) {
    for (std::int64_t size = 1; size <= 17; ++size) {
      candidates.examine(sized_lstm(random, candidates.context(), {3, 32 + size}, 4, size, false));
    }
  });
}

TEST_CASE("every LSTM kernel is right across windows, groups and stages") {
  for_both_kinds([](Candidates& candidates, Random& random) {
    for (const bool ragged : {false, true}) {
      candidates.examine(sized_lstm(random, candidates.context(), {2, 19, 1, 2}, 110, 3, ragged));
      candidates.examine(sized_lstm(random, candidates.context(), {2, 5, 1, 2}, 5, 200, ragged));
      candidates.examine(sized_lstm(random, candidates.context(), {3, 150}, 4, 2, ragged));
    }
  });
}

TEST_CASE("every LSTM kernel's sigmoid and tanh are accurate from tiny values to huge ones") {
  for_both_kinds(
      [](Candidates& candidates, Random&) {
        for (const int every : {1, 51}) {  // a GPU's fused kernels take only small batches
          candidates.examine(
              activation_lstm(candidates.context(), 3, on_device() ? 1e-6 : 0, every));
        }
      },
      Candidates::kSomeMayDecline);
}

TEST_CASE("every LSTM kernel takes infinite gates to their limits, and passes NaN on") {
  for_both_kinds([](Candidates& candidates, Random& random) {
    candidates.examine(extreme_lstm(random, candidates.context()));
    const Model model(random, {2, 3});
    model.weights.at("weight_hh_l0").set(4, NAN);
    Sequences call(random, model.shape, 1, 2);
    call.h0.reset();  // NaN times 0 is still NaN
    candidates.examine(lstm_trial(model, call, candidates.context()));
  });
}

/// With no input and no bias, states of this size decay. None may be subnormal on their way to 0.
Trial decaying_lstm(Random& random, const Context& packer, double size) {
  const Model model(random, {2, 19}, 0);
  const Sequences call(random, model.shape, 120, 2);
  for (const auto& [array, scale] : {std::pair{call.x, 0.0}, {*call.h0, size}, {*call.c0, size}}) {
    for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, scale * random.real());
  }
  Trial trial = lstm_trial(model, call, packer);
  trial.call = trial.prepare_and_call = [call, run = trial.call](const Context& context) {
    run(context);
    const auto is_subnormal = [](Wide x) { return x != 0 && std::abs(x) < FLT_MIN; };
    CHECK(std::ranges::none_of(call.y.values(), is_subnormal));
    CHECK(std::ranges::none_of(call.cn->values(), is_subnormal));
    const volatile float least = FLT_MIN;
    CHECK(least / 2 * 2 == FLT_MIN);  // the caller's mode is as it was
  };
  return trial;
}

TEST_CASE("every LSTM kernel's states decay to 0 without becoming subnormal", "[cpu]") {
  for (const auto& [op, reproducible] :
       {std::pair{"lstm", false}, {"lstm_gates", false}, {"lstm_gates", true}}) {
    Candidates candidates(op, reproducible);
    Random random(6);
    for (const double size : {1e-27, 1e-39})
      candidates.examine(decaying_lstm(random, candidates.context(), size));
    CHECK(candidates.faults() == "");
  }
}

TEST_CASE("a composed LSTM forms no subnormal product from a tiny state", "[cpu]") {
#ifdef __aarch64__
  return skip("Arm also raises the underflow flag when it flushes a result to zero");
#endif
  const Sandbox sandbox;
  const Context context({.threads = 1, .tune = KY_OFF, .reproducible = KY_ON});
  Random random(7);
  const Trial trial = decaying_lstm(random, context, GENERATE(1e-27, 1e-37, 1e-39));
  trial.call(context);
  std::feclearexcept(FE_UNDERFLOW);
  trial.call(context);
  CHECK(std::fetestexcept(FE_UNDERFLOW) == 0);
}

TEST_CASE("a reproducible LSTM has the same bits with every CPU plugin and thread count", "[cpu]") {
  Candidates candidates("lstm_gates", true);
  Random random(5);
  for (int i = 0; i < 25; ++i) candidates.examine(random_lstm(random, candidates.context()));
  CHECK(candidates.faults() == "");
}

}  // namespace
}  // namespace ky::test
