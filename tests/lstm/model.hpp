// LSTMs for tests: their weights, calls on them, and the right answer in double precision.
#pragma once

#include <map>

#include "conformance/trial.hpp"

namespace ky::test {

struct ModelShape {
  std::int64_t input, hidden;
  int layers = 1, directions = 1;
  ky_type type = KY_F32;
};

struct Model {
  /// Weights of a trained model's size, in any layout. `bias_percent` of the biases are there.
  Model(Random& random, const ModelShape& shape, int bias_percent = 100);

  ModelShape shape;
  ky_gate_order gate_order = KY_GATES_PYTORCH;
  std::map<std::string, Array> weights;

  [[nodiscard]] NamedTensors tensors() const;
  [[nodiscard]] LstmWeights pack(const Context& context) const {
    return context.pack_lstm(tensors(), gate_order);
  }
};

/// The operands of one call.
struct Sequences {
  /// All are dense, with both states, and without lengths.
  Sequences(Random& random, const ModelShape& model, std::int64_t steps, std::int64_t batch);

  Array y, x;
  std::optional<Array> h0, c0, hn, cn, lengths;
  bool batch_first = false;

  [[nodiscard]] std::int64_t steps() const { return x.shape()[batch_first ? 1 : 0]; }
  [[nodiscard]] std::int64_t batch() const { return x.shape()[batch_first ? 0 : 1]; }

  /// Which row of x and y a step of a sequence is.
  [[nodiscard]] std::int64_t row(std::int64_t step, std::int64_t sequence) const {
    return batch_first ? sequence * steps() + step : step * batch() + sequence;
  }

  /// Also fills x with NaN past them.
  void set_lengths(const Array& array, const Shape& values);

  [[nodiscard]] LstmOptions options() const;
};

/// Expects what a plain pass over each sequence by itself gives.
Trial lstm_trial(const Model& model, const Sequences& call, const Context& packer);

/// Of any size, layout and options, with bad lengths now and then.
Trial random_lstm(Random& random, const Context& packer);

/// Dense. With `ragged`, the lengths are random.
Trial sized_lstm(Random& random, const Context& packer, const ModelShape& shape, std::int64_t steps,
                 std::int64_t batch, bool ragged);

/// The final c is sigmoid and tanh of values from tiny to huge, within `ulps` plus `absolute`.
Trial activation_lstm(const Context& packer, double ulps, double absolute, int every);

/// Has infinities and NaN in each gate.
Trial extreme_lstm(Random& random, const Context& packer);

}  // namespace ky::test
