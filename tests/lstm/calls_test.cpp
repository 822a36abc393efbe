// What the core adds to the kernels: layers, state, streams, sharing and errors. With
// KY_TEST_DEVICE, the data is on that device.
#include <cstdlib>
#include <thread>

#include "api/fixture.hpp"
#include "lstm/model.hpp"
#include "support/heap.hpp"
#include "support/report.hpp"

namespace ky::test {
namespace {

using std::int64_t;

std::string setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

struct Fixture {
  Sandbox sandbox;
  Context context = [] {
    setenv("KERNELYARD_ISOLATE", "0", 1);
    return Context({.tune = KY_OFF, .plugin_path = setting("KY_TEST_PLUGIN_PATH", "")});
  }();
  ky_device device = context.device(setting("KY_TEST_DEVICE", "cpu"));
  bool on_cpu = device.device_type == KY_DEVICE_CPU;
  Random random{7};

  /// The same context, made to compose its LSTMs.
  [[nodiscard]] Context composing() const {
    return context.with({.kernel = "lstm_gates=" + setting("KY_TEST_DEVICE", "scalar")});
  }
};

/// A call's operands, copied to the device.
class Placed {
 public:
  Placed(const Fixture& fixture, const Sequences& call)
      : y(there(fixture, call.y)), x(there(fixture, call.x)), fixture_(fixture), call_(call) {
    options = call.options();
    for (auto [to, from] : {std::pair{&options.h0, &call.h0},
                            {&options.c0, &call.c0},
                            {&options.hn, &call.hn},
                            {&options.cn, &call.cn}}) {
      if (*from) *to = states_.emplace_back(there(fixture, **from));
    }
  }

  /// Brings the outputs back, and gives what is wrong with them.
  [[nodiscard]] std::string fault(const Trial& trial) const {
    fixture_.context.copy(call_.y.tensor(), y);
    if (call_.hn) fixture_.context.copy(call_.hn->tensor(), *options.hn);
    if (call_.cn) fixture_.context.copy(call_.cn->tensor(), *options.cn);
    std::string text;
    for (const Expected& output : trial.outputs) text += output.fault();
    return text;
  }

  Buffer y, x;
  LstmOptions options;

 private:
  static Buffer there(const Fixture& fixture, const Array& array) {
    return fixture.context.to_device(array.tensor(), fixture.device);
  }

  const Fixture& fixture_;
  const Sequences& call_;
  std::vector<Buffer> states_;
};

/// Some of the steps of a dense array.
Tensor steps_of(const Tensor& all, int64_t first, int64_t count) {
  const float* data = static_cast<const float*>(all.data()) + first * all.strides()[0];
  return Tensor(data, {count, all.shape()[1], all.shape()[2]}).on(all.device());
}

TEST_CASE_METHOD(Fixture,
                 "a sequence fed in two halves, with its state in place, equals the whole") {
  const Model model(random, {5, 21, 2});
  const Sequences call(random, model.shape, 11, 3);
  const Trial whole = lstm_trial(model, call, context);
  for (const Context& each : {context, composing()}) {
    Placed placed(*this, call);
    placed.options.hn = placed.options.h0;
    placed.options.cn = placed.options.c0;
    const LstmWeights weights = model.pack(each);
    each.lstm(steps_of(placed.y, 0, 4), steps_of(placed.x, 0, 4), weights, placed.options);
    each.lstm(steps_of(placed.y, 4, 7), steps_of(placed.x, 4, 7), weights, placed.options);
    CHECK(placed.fault(whole) == "");
  }
}

TEST_CASE_METHOD(Fixture, "steps and sequences may lie more than 2^31 elements apart", "[cpu]") {
  constexpr int64_t far = (1LL << 31) + 8;
  const auto memory = map_lazily((3 * far + 16) * sizeof(float));
  if (!memory) return skip("the system refuses to map 24 GiB, even unused");
  const Model model(random, {3, 2, 2, 2});
  const Sequences call(random, model.shape, 2, 2);
  const Trial trial = lstm_trial(model, call, context);
  const auto* first = reinterpret_cast<const float*>(memory.get());
  const Tensor x(first, {2, 2, 3}, {2 * far, far, 1}), y(first + 3, {2, 2, 4}, {2 * far, far, 1});
  context.copy(x, call.x.tensor());
  for (const Context& each : {context, composing()}) {
    for (const Expected& output : trial.outputs) output.reset();
    context.copy(y, call.y.tensor());
    each.lstm(y, x, model.pack(each), call.options());
    context.copy(call.y.tensor(), y);
    for (const Expected& output : trial.outputs) CHECK(output.fault() == "");
  }
}

TEST_CASE_METHOD(Fixture, "y may take the place of x") {
  const Model model(random, {12, 6, 2, 2});
  const Sequences call(random, model.shape, 5, 2);
  const Trial trial = lstm_trial(model, call, context);
  Placed placed(*this, call);
  placed.y = placed.x;
  context.lstm(placed.y, placed.x, model.pack(context), placed.options);
  CHECK(placed.fault(trial) == "");
}

TEST_CASE_METHOD(Fixture, "a stack of layers carries its state and lengths from window to window",
                 "[cpu]") {
  const Model model(random, {1, 2, 2});
  Sequences call(random, model.shape, 19, 33'000);
  Shape lengths(call.batch());
  for (std::size_t i = 0; i < lengths.size(); i += 500) lengths[i] = random.between(0, 19);
  call.set_lengths(Array(KY_I32, {call.batch()}), lengths);
  const Trial trial = lstm_trial(model, call, context);
  for (const auto& run : {trial.call, trial.prepare_and_call}) {
    for (const Expected& output : trial.outputs) output.reset();
    run(context);
    for (const Expected& output : trial.outputs) CHECK(output.fault() == "");
  }
}

TEST_CASE_METHOD(Fixture, "the composition carries its state from window to window") {
  const Model model(random, {1, 8, 1, 2});
  Sequences call(random, model.shape, 5, 8'200);
  Shape lengths(call.batch());
  for (std::size_t i = 0; i < lengths.size(); i += 100) lengths[i] = random.between(0, 5);
  call.set_lengths(Array(KY_I32, {call.batch()}), lengths);
  const Trial trial = lstm_trial(model, call, context);
  const Placed placed(*this, call);
  composing().lstm(placed.y, placed.x, model.pack(context), placed.options);
  CHECK(placed.fault(trial) == "");
  const Json choices = Json::parse(context.report()).at("choices");
  for (const char* op : {"gemm", "lstm_gates"}) CHECK_NOTHROW(find_by(choices, "op", op));
}

TEST_CASE_METHOD(Fixture, "scratch memory does not grow with the sequence", "[cpu]") {
  const LstmWeights weights = Model(random, {1, 16, 2}).pack(context);
  // A thread keeps its scratch memory, so a new one ends with the most that its call needed.
  const auto scratch_for = [&](const Context& runner, int64_t steps) {
    Floats x(steps * 64), y(steps * 64 * 16);
    int64_t growth = 0;
    std::thread([&] {
      const int64_t before = heap_bytes();
      runner.lstm({y.data(), {steps, 64, 16}}, {x.data(), {steps, 64, 1}}, weights);
      growth = heap_bytes() - before;
    }).join();
    return growth;
  };
  for (const Context& each : {context, composing()}) {
    const Context serial = each.with({.threads = 1});
    const int64_t for_short = scratch_for(serial, 1024), for_long = scratch_for(serial, 4096);
    CHECK(for_long > 0);
    CHECK(for_long <= for_short + (2 << 20));  // one layer's y would add 12 MiB
  }
}

TEST_CASE_METHOD(Fixture, "threads share weights and a prepared call from their first use on") {
  const Model model(random, {9, 70, 2, 2});
  const LstmWeights weights = model.pack(context);
  std::vector<Sequences> calls;
  std::vector<Placed> placed;
  calls.reserve(4);
  placed.reserve(4);
  for (int i = 0; i < 4; ++i)
    placed.emplace_back(*this, calls.emplace_back(random, model.shape, 6, 2));
  const Prepared prepared =
      context.prepare_lstm(placed[0].y, placed[0].x, model.pack(context), placed[0].options);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i, &own = placed[i]] {
      const LstmOptions& o = own.options;
      for (int round = 0; round < 5; ++round) {
        if (i < 2) context.lstm(own.y, own.x, weights, o);
        if (i < 2) continue;
        prepared(own.y.data(), own.x.data(), o.h0->data(), o.c0->data(), o.hn->data(),
                 o.cn->data());
      }
    });
  }
  threads.clear();
  for (int i = 0; i < 4; ++i) CHECK(placed[i].fault(lstm_trial(model, calls[i], context)) == "");
  CHECK_THAT(prepared.choice().op, contains("lstm"));
}

TEST_CASE_METHOD(Fixture, "on a stream, an LSTM waits for its input and outlives its weights") {
  const Model model(random, {20, 64, 2});
  Sequences call(random, model.shape, on_cpu ? 200 : 6, 4);
  call.set_lengths(Array(KY_I64, {4}), {3, call.steps(), 0, 5});
  const Trial trial = lstm_trial(model, call, context);
  const Buffer lengths = context.to_device(call.lengths->tensor(), device);
  for (const Tensor& place : {call.lengths->tensor(), Tensor(lengths)}) {
    Placed placed(*this, call);
    const Buffer late_x = context.empty(device, KY_F32, placed.x.shape());
    placed.options.stream = context.stream(device);
    placed.options.lengths = place;
    context.copy(late_x, placed.x, placed.options.stream);
    context.lstm(placed.y, late_x, model.pack(context), placed.options);
    placed.options.stream.wait();
    CHECK(placed.fault(trial) == "");
  }
}

TEST_CASE_METHOD(Fixture, "a bad length is named, and nothing is written") {
  const Model model(random, {2, 3, 2});
  Sequences call(random, model.shape, 4, 3);
  call.lengths = Array(KY_I64, {3});
  for (int64_t i = 0; i < 3; ++i) call.lengths->set(i, i == 1 ? (1LL << 32) + 2 : 4);
  Trial untouched;
  for (const Array& output : {call.y, *call.hn, *call.cn}) untouched.outputs.emplace_back(output);
  Placed placed(*this, call);
  for (const Stream& stream : {Stream(), context.stream(device)}) {
    placed.options.stream = stream;
    check_refused(KY_ERROR_INDEX, {"lengths[1] is 4294967298", "0 to 4"}, [&] {
      context.lstm(placed.y, placed.x, model.pack(context), placed.options);
      if (stream.get() != nullptr) stream.wait();
    });
  }
  CHECK(placed.fault(untouched) == "");
}

TEST_CASE_METHOD(Fixture,
                 "weights are a snapshot, may come from the device, and tell their shape") {
  const Model model(random, {3, 5, 3, 2, KY_BF16});
  const Sequences call(random, model.shape, 3, 2);
  const Trial trial = lstm_trial(model, call, context);
  const LstmWeights weights = [&] {
    std::vector<Buffer> buffers;
    NamedTensors tensors = model.tensors();
    for (auto& [name, tensor] : tensors)
      tensor = buffers.emplace_back(context.to_device(tensor, device));
    LstmWeights packed = context.pack_lstm(tensors);
    for (const Buffer& buffer : buffers) {
      context.copy(buffer,
                   Array(buffer.type(), {buffer.shape().begin(), buffer.shape().end()}).tensor());
    }
    return packed;
  }();
  const Placed placed(*this, call);
  context.lstm(placed.y, placed.x, weights, placed.options);
  CHECK(placed.fault(trial) == "");
  const ky_lstm_shape shape = weights.shape();
  CHECK(Shape{shape.type, shape.layers, shape.directions, shape.input, shape.hidden} ==
        Shape{KY_BF16, 3, 2, 3, 5});
}

TEST_CASE_METHOD(Fixture, "weights that make no LSTM are refused by name") {
  const Model good(random, {3, 2, 2});
  const auto refused = [&](ky_status status, const char* name, const std::optional<Array>& array,
                           const char* words) {
    Model model = good;
    model.weights.erase(name);
    if (array) model.weights.emplace(name, *array);
    check_refused(status, {words}, [&] { (void)model.pack(context); });
  };
  const Array matrix(KY_F32, {8, 2});
  refused(KY_ERROR_VALUE, "weight_hr_l0", matrix, "weight_hr_l0 is a projection");
  refused(KY_ERROR_VALUE, "rnn.weight_ih_l0", matrix, "'rnn.weight_ih_l0' is not a name");
  refused(KY_ERROR_VALUE, "weight_ih_l01", matrix, "'weight_ih_l01' is not a name");
  refused(KY_ERROR_VALUE, "weight_hh_l1", {}, "weight_hh_l1 is missing");
  refused(KY_ERROR_VALUE, "bias_ih_l3", Array(KY_F32, {8}), "weight_ih_l2 is missing");
  refused(KY_ERROR_VALUE, "weight_hh_l0_reverse", matrix, "weight_ih_l0_reverse is missing");
  refused(KY_ERROR_VALUE, "weight_hh_l0", Array(KY_F32, {6, 2}), "weight_hh_l0 has the shape");
  refused(KY_ERROR_VALUE, "weight_ih_l0", Array(KY_F32, {8, 0}), "sizes of at least 1");
  refused(KY_ERROR_VALUE, "weight_ih_l1", Array(KY_F32, {8, 3}), "weight_ih_l1 has the shape");
  refused(KY_ERROR_VALUE, "bias_hh_l1", Array(KY_F32, {2}), "bias_hh_l1 has the shape");
  refused(KY_ERROR_TYPE, "weight_ih_l0", Array(KY_F64, {8, 3}), "weight_ih_l0 is f64");
  refused(KY_ERROR_TYPE, "weight_hh_l1", Array(KY_F16, {8, 2}), "weight_hh_l1 is f16");
  refused(KY_ERROR_TYPE, "bias_ih_l0", Array(KY_BF16, {8}), "bias_ih_l0 is bf16");

  NamedTensors twice = good.tensors();
  twice.push_back(twice.front());
  check_refused(KY_ERROR_VALUE, {"given twice"}, [&] { (void)context.pack_lstm(twice); });
  check_refused(KY_ERROR_VALUE, {"weight_ih_l0 is missing"}, [&] { (void)context.pack_lstm({}); });
  check_refused(KY_ERROR_VALUE, {"gate_order is 2"},
                [&] { (void)context.pack_lstm(good.tensors(), 2); });
  const ky_pack_lstm_options later{.size = sizeof later, .reserved = 1};
  ky_lstm_weights* weights = nullptr;
  check_refused(KY_ERROR_VALUE, {"reserved is 1"},
                [&] { check(ky_pack_lstm(context.get(), nullptr, nullptr, 0, &later, &weights)); });
}

TEST_CASE_METHOD(Fixture, "operands that don't fit the model are refused by name") {
  const Model model(random, {3, 2, 2});
  const LstmWeights weights = model.pack(context);
  const auto refused = [&](ky_status status, const char* words, const auto& edit) {
    Sequences call(random, model.shape, 4, 5);
    edit(call);
    check_refused(status, {words},
                  [&] { context.lstm(call.y.tensor(), call.x.tensor(), weights, call.options()); });
  };
  using Call = Sequences&;
  refused(KY_ERROR_VALUE, "x has the shape", [](Call c) { c.x = Array(KY_F32, {4, 3}); });
  refused(KY_ERROR_VALUE, "input size", [](Call c) { c.x = Array(KY_F32, {4, 5, 2}); });
  refused(KY_ERROR_VALUE, "y has the shape", [](Call c) { c.y = Array(KY_F32, {4, 5, 4}); });
  refused(KY_ERROR_VALUE, "h0 has the shape", [](Call c) { c.batch_first = true; });
  refused(KY_ERROR_VALUE, "cn has the shape", [](Call c) { c.cn = Array(KY_F32, {1, 5, 2}); });
  refused(KY_ERROR_VALUE, "overlaps another output", [](Call c) { c.cn = c.hn; });
  refused(KY_ERROR_VALUE, "lengths has the shape", [](Call c) { c.lengths = Array(KY_I32, {4}); });
  refused(KY_ERROR_TYPE, "lengths is f32", [](Call c) { c.lengths = Array(KY_F32, {5}); });
  refused(KY_ERROR_TYPE, "x is f16", [](Call c) { c.x = Array(KY_F16, {4, 5, 3}); });
  CHECK(ky_lstm(context.get(), nullptr, nullptr, nullptr, nullptr) == KY_ERROR_VALUE);
  CHECK_THAT(ky_last_error(), contains("weights is null"));
}

}  // namespace
}  // namespace ky::test
