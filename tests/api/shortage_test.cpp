// A call that is several kernel calls writes nothing if any of them runs out of memory.
#include "api/starving_plugin.hpp"

namespace ky::test {
namespace {

struct Shortage : Fresh {
  [[nodiscard]] Context pinned(const std::string& op) const {
    return context.with({.kernel = op + "=starving", .threads = 1, .tune = KY_OFF});
  }

  int count_failures(std::size_t outputs, const std::function<void()>& call) {
    out.resize(outputs);
    return StarvingPlugin::check_each_failure([&] { std::iota(out.begin(), out.end(), 1.0F); },
                                              call, [&] { return out; });
  }

  Floats out;
};

TEST_CASE_METHOD(Shortage, "an LSTM writes nothing whichever of its kernel calls lacks memory") {
  const auto [op, kernel, calls] = GENERATE(table<std::string, std::string, int>(
      {{"lstm", "lstm_f32_units", 4}, {"lstm_gates", "lstm_gates_f32", 4 * 5}}));
  const StarvingPlugin plugin(context, "scalar", kernel);
  const Context starved = pinned(op);
  const LstmWeights weights = small_lstm(context);
  const Floats input(5 * 2 * 3, 0.5);
  out.resize(200);
  const Tensor x(input.data(), {5, 2, 3}), y(out.data(), {5, 2, 6}, {24, 12, 2});
  const Tensor hn(&out[120], {4, 2, 3}), cn(&out[160], {4, 2, 3});
  const LstmOptions options{.hn = hn, .cn = cn};
  CHECK(count_failures(200, [&] { starved.lstm(y, x, weights, options); }) == calls);

  const Prepared prepared = starved.prepare_lstm(y, x, weights, options);
  const auto run = [&] {
    prepared(out.data(), input.data(), nullptr, nullptr, &out[120], &out[160]);
  };
  CHECK(count_failures(200, run) == calls);
}

TEST_CASE_METHOD(Shortage, "nested batches of products write nothing if a later one lacks memory") {
  const StarvingPlugin plugin(context, "scalar", "gemm_f32_4x8");
  const Context starved = pinned("gemm");
  const Floats in = counting(4 * 2 * 2);
  const Tensor a(in.data(), {3, 1, 2, 2}), b(in.data(), {1, 4, 2, 2});
  const auto add = [&] { starved.gemm({out.data(), {3, 4, 2, 2}}, a, b, {.beta = 1}); };
  CHECK(count_failures(3 * 4 * 2 * 2, add) == 3);
}

TEST_CASE_METHOD(Shortage, "a strided convolution writes nothing if a later piece lacks memory") {
  const StarvingPlugin plugin(context, "scalar", "gemm_f32_4x8");
  const Context starved = pinned("gemm");
  constexpr std::int64_t kChannels = 1024, kSide = 56;  // an image's pixels fill most of a piece
  const Floats image(2 * kChannels * kSide * kSide, 1), weight(kChannels, 1);
  const Tensor x(image.data(), {2, kChannels, kSide, kSide});
  const auto convolve = [&] {
    starved.conv1x1({out.data(), {2, 1, kSide / 2, kSide / 2}}, x,
                    Tensor(weight.data(), {1, kChannels}), {.stride_h = 2});
  };
  CHECK(count_failures(2 * kSide * kSide / 4, convolve) == 2);
}

}  // namespace
}  // namespace ky::test
