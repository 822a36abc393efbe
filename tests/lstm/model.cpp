#include "lstm/model.hpp"

#include <cfloat>

namespace ky::test {
namespace {

using std::int64_t;
using Values = std::vector<double>;

std::string suffix(int layer, int direction) {
  return "_l" + std::to_string(layer) + (direction == 1 ? "_reverse" : "");
}

Values values_of(const std::optional<Array>& array, int64_t count) {
  Values values(count);
  for (int64_t i = 0; array && i < count; ++i) values[i] = static_cast<double>(array->get(i));
  return values;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// One direction of one layer.
class Cells {
 public:
  Cells(const Model& model, int layer, int direction)
      : hidden_(model.shape.hidden), onnx_(model.gate_order == KY_GATES_ONNX) {
    const auto get = [&](const char* stem) {
      const auto found = model.weights.find(stem + suffix(layer, direction));
      if (found == model.weights.end()) return Values(4 * hidden_);
      return values_of(found->second, found->second.size());
    };
    ih_ = get("weight_ih");
    hh_ = get("weight_hh");
    bias_ih_ = get("bias_ih");
    bias_hh_ = get("bias_hh");
  }

  void step(const double* x, double* h, double* c) const {
    const int64_t input = std::ssize(ih_) / (4 * hidden_);
    Values gates(4 * hidden_);
    for (int64_t row = 0; row < 4 * hidden_; ++row) {
      double sum = bias_ih_[row] + bias_hh_[row];
      for (int64_t k = 0; k < input; ++k) sum += ih_[row * input + k] * x[k];
      for (int64_t k = 0; k < hidden_; ++k) sum += hh_[row * hidden_ + k] * h[k];
      gates[row] = sum;
    }
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      const auto gate = [&](int pytorch, int onnx) {
        return gates[(onnx_ ? onnx : pytorch) * hidden_ + unit];
      };
      c[unit] = sigmoid(gate(1, 2)) * c[unit] + sigmoid(gate(0, 0)) * std::tanh(gate(2, 3));
      h[unit] = sigmoid(gate(3, 1)) * std::tanh(c[unit]);
    }
  }

 private:
  int64_t hidden_;
  bool onnx_;
  Values ih_, hh_, bias_ih_, bias_hh_;
};

struct Answer {
  Values y, h, c;
};

Answer reference(const Model& model, const Sequences& call) {
  const auto& [input, hidden, layers, directions, type] = model.shape;
  const int64_t states = layers * directions * call.batch() * hidden, width = directions * hidden;
  Answer answer{values_of(call.x, call.x.size()), values_of(call.h0, states),
                values_of(call.c0, states)};
  for (int layer = 0; layer < layers; ++layer) {
    const Values x = std::exchange(answer.y, Values(call.y.size()));
    for (int direction = 0; direction < directions; ++direction) {
      const Cells cells(model, layer, direction);
      for (int64_t sequence = 0; sequence < call.batch(); ++sequence) {
        const int64_t state = ((layer * directions + direction) * call.batch() + sequence) * hidden;
        const int64_t length = call.lengths ? int64_t(call.lengths->get(sequence)) : call.steps();
        for (int64_t i = 0; i < length; ++i) {
          const int64_t row = call.row(direction == 0 ? i : length - 1 - i, sequence);
          cells.step(&x[row * (layer == 0 ? input : width)], &answer.h[state], &answer.c[state]);
          std::copy_n(&answer.h[state], hidden, &answer.y[row * width + direction * hidden]);
        }
      }
    }
  }
  return answer;
}

/// A trial that expects no change to its outputs yet.
Trial start_trial(const Model& model, const Sequences& call, const Context& packer) {
  Trial trial{"lstm " + call.y.describe(), model.shape.type};
  trial.note("layers", model.shape.layers);
  trial.note("directions", model.shape.directions);
  trial.note("batch_first", call.batch_first ? 1 : 0);
  trial.note_input("x", call.x);
  trial.note_input("h0", call.h0);
  trial.note_input("c0", call.c0);
  trial.note_input("lengths", call.lengths);
  for (const auto& output : {std::optional(call.y), call.hn, call.cn}) {
    if (output) trial.outputs.emplace_back(*output);
  }
  const LstmWeights weights = model.pack(packer);
  trial.call = [=](const Context& context) {
    context.lstm(call.y.tensor(), call.x.tensor(), weights, call.options());
  };
  trial.prepare_and_call = [=](const Context& context) {
    context.prepare_lstm(call.y.tensor(), call.x.tensor(), weights, call.options())(
        call.y.data(), call.x.data(), data_of(call.h0), data_of(call.c0), data_of(call.hn),
        data_of(call.cn), data_of(call.lengths));
  };
  return trial;
}

Shape random_lengths(Random& random, int64_t steps, int64_t batch) {
  Shape lengths(batch);
  for (int64_t& length : lengths) {
    length = random.percent(25) ? random.pick<int64_t>({0, steps}) : random.between(0, steps);
  }
  return lengths;
}

void fill(const Array& array, double value) {
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, value);
}

}  // namespace

Model::Model(Random& random, const ModelShape& own_shape, int bias_percent) : shape(own_shape) {
  const auto add = [&](const std::string& name, ky_type type, const Shape& sizes) {
    const Array array = random.input(type, sizes);
    const double scale = sizes.size() == 1 ? 0.5 : 1 / std::sqrt(static_cast<double>(sizes[1]));
    for (int64_t i = 0; i < array.size(); ++i) array.set(i, scale * random.real());
    weights.emplace(name, array);
  };
  const int64_t gates = 4 * shape.hidden;
  for (int cells = 0; cells < shape.layers * shape.directions; ++cells) {
    const int layer = cells / shape.directions;
    const std::string end = suffix(layer, cells % shape.directions);
    add("weight_ih" + end, shape.type,
        {gates, layer == 0 ? shape.input : shape.directions * shape.hidden});
    add("weight_hh" + end, shape.type, {gates, shape.hidden});
    for (const char* bias : {"bias_ih", "bias_hh"}) {
      if (random.percent(bias_percent))
        add(bias + end, random.pick({+KY_F32, shape.type}), {gates});
    }
  }
}

NamedTensors Model::tensors() const {
  NamedTensors tensors;
  for (const auto& [name, array] : weights) tensors.emplace_back(name, array.tensor());
  return tensors;
}

Sequences::Sequences(Random& random, const ModelShape& model, int64_t steps, int64_t batch)
    : y(KY_F32, {steps, batch, model.directions * model.hidden}),
      x(random.filled(Array(KY_F32, {steps, batch, model.input}))) {
  const Shape state{model.layers * model.directions, batch, model.hidden};
  h0 = random.filled(Array(KY_F32, state));
  c0 = random.filled(Array(KY_F32, state));
  hn = Array(KY_F32, state);
  cn = Array(KY_F32, state);
}

void Sequences::set_lengths(const Array& array, const Shape& values) {
  lengths = array;
  for (int64_t sequence = 0; sequence < batch(); ++sequence) array.set(sequence, values[sequence]);
  if (std::ranges::count(x.strides(), 0) > 0) return;  // the padding may be another's input
  const int64_t input = x.shape()[2];
  for (int64_t sequence = 0; sequence < batch(); ++sequence) {
    for (auto step = static_cast<int64_t>(array.get(sequence)); step < steps(); ++step) {
      for (int64_t k = 0; k < input; ++k) x.set(row(step, sequence) * input + k, NAN);
    }
  }
}

LstmOptions Sequences::options() const {
  return {tensor_of(h0), tensor_of(c0),      tensor_of(hn),
          tensor_of(cn), tensor_of(lengths), batch_first};
}

Trial lstm_trial(const Model& model, const Sequences& call, const Context& packer) {
  Trial trial = start_trial(model, call, packer);
  const Answer answer = reference(model, call);
  auto output = trial.outputs.begin();
  const auto expect = [&](const Values& values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      output->nearly(i, values[i], values[i] == 0 ? 0 : 4e-6 * (1 + std::abs(values[i])));
    }
    ++output;
  };
  expect(answer.y);
  if (call.hn) expect(answer.h);
  if (call.cn) expect(answer.c);
  return trial;
}

Trial random_lstm(Random& random, const Context& packer) {
  const ModelShape shape{random.between(1, random.pick({4, 40})),
                         random.between(1, random.pick({4, 20, 70})), random.pick({1, 1, 2, 3}),
                         random.pick({1, 2}), random.pick({KY_F32, KY_F32, KY_F16, KY_BF16})};
  Model model(random, shape, random.pick({0, 70, 100}));
  model.gate_order = random.pick({KY_GATES_PYTORCH, KY_GATES_ONNX});
  const int64_t steps = random.percent(4) ? 0 : random.between(1, random.pick({3, 12}));
  const int64_t batch = random.percent(2) ? 0 : random.between(1, random.pick({1, 4, 19}));

  Sequences call(random, shape, steps, batch);
  call.batch_first = random.percent(40);
  const auto sequences = [&](int64_t width) {
    return call.batch_first ? Shape{batch, steps, width} : Shape{steps, batch, width};
  };
  call.y = random.output(KY_F32, sequences(shape.directions * shape.hidden));
  call.x = random.filled(random.input(KY_F32, sequences(shape.input)));
  const Shape state = call.h0->shape();
  for (auto* input : {&call.h0, &call.c0}) {
    *input = random.filled(random.input(KY_F32, state));
    if (random.percent(35)) input->reset();
  }
  for (auto* output : {&call.hn, &call.cn}) {
    *output = random.output(KY_F32, state);
    if (random.percent(25)) output->reset();
  }
  if (random.percent(50)) {
    call.set_lengths(random.input(random.pick({KY_I32, KY_I64}), {batch}),
                     random_lengths(random, steps, batch));
  }
  if (random.percent(5)) random.plant_nan(call.x);
  if (!call.lengths || batch == 0 || !random.percent(8)) return lstm_trial(model, call, packer);

  call.lengths->set(random.between(0, batch - 1), random.pick<int64_t>({-1, steps + 1}));
  Trial trial = start_trial(model, call, packer);
  trial.status = KY_ERROR_INDEX;
  trial.reaches_kernel = false;
  return trial;
}

Trial sized_lstm(Random& random, const Context& packer, const ModelShape& shape, int64_t steps,
                 int64_t batch, bool ragged) {
  Sequences call(random, shape, steps, batch);
  if (ragged) call.set_lengths(Array(KY_I64, {batch}), random_lengths(random, steps, batch));
  return lstm_trial(Model(random, shape), call, packer);
}

// Unit 0 has c = sigmoid(x) * 1 + sigmoid(0) * tanh(0), and unit 1 has c = sigmoid(100) * tanh(x).
Trial activation_lstm(const Context& packer, double ulps, double absolute, int every) {
  Values xs{0, FLT_MAX, -FLT_MAX};
  for (double size = 1e-30; size<1e30; size *= size> 1e-3 && size < 120 ? 1.004 : 3) {
    xs.insert(xs.end(), {double{static_cast<float>(size)}, -double{static_cast<float>(size)}});
  }
  int position = 0;
  std::erase_if(xs, [&](auto) { return position++ % every != 0; });
  Random random(0);
  Model model(random, {1, 2}, 0);
  const Array ih(KY_F32, {8, 1}), hh(KY_F32, {8, 2}), bias(KY_F32, {8});
  for (const Array& array : {ih, hh, bias}) fill(array, 0);
  ih.set(2, 1);
  ih.set(5, 1);
  bias.set(1, 100);
  model.weights = {{"weight_ih_l0", ih}, {"weight_hh_l0", hh}, {"bias_ih_l0", bias}};

  const Sequences call(random, model.shape, 1, std::ssize(xs));
  for (int64_t i = 0; i < std::ssize(xs); ++i) {
    call.x.set(i, xs[i]);
    call.c0->set(2 * i, 1);
    call.c0->set(2 * i + 1, 0);
  }
  Trial trial = lstm_trial(model, call, packer);
  for (int64_t i = 0; i < call.cn->size(); ++i) {
    const double c = i % 2 == 0 ? sigmoid(xs[i / 2]) : std::tanh(xs[i / 2]);
    const double flushed = 2 * FLT_MIN;
    trial.outputs[2].nearly(i, c, ulps * FLT_EPSILON * std::abs(c) + absolute + flushed);
    const double h = std::tanh(c) / 2;
    for (const int output : {0, 1}) trial.outputs[output].nearly(i, h, 1e-6);
  }
  return trial;
}

Trial extreme_lstm(Random& random, const Context& packer) {
  const Values extremes{INFINITY, -INFINITY, NAN, 1e30, -1e30, 200, -200};
  const auto count = std::ssize(extremes);
  Model model(random, {3, 4 * count}, 0);
  const Array bias = random.filled(Array(KY_F32, {4 * model.shape.hidden}));
  for (int64_t unit = 0; unit < model.shape.hidden; ++unit) {
    bias.set(unit / count * model.shape.hidden + unit, extremes[unit % count]);
  }
  model.weights.emplace("bias_hh_l0", bias);
  return lstm_trial(model, Sequences(random, model.shape, 1, 2), packer);
}

}  // namespace ky::test
