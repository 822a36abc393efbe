// pack_lstm and lstm.
#include <string>
#include <vector>

#include "bindings.hpp"
#include "call.hpp"
#include "keywords.hpp"
#include "result.hpp"

namespace ky::python {
namespace {

struct LstmWeights {
  std::unique_ptr<ky_lstm_weights, decltype(&ky_lstm_weights_destroy)> handle;
  ky_lstm_shape shape = {sizeof shape};
};

// A copy of one weight, as a DeviceArray on the CPU.
nb::object copy_weight(nb::handle name, nb::handle weight_object) {
  Operand weight(weight_object, {.op = "lstm",
                                 .name = nb::cast<const char*>(name),
                                 .dtype = ky_dtype_of(KY_F32),
                                 .may_stay_on_host = true});
  return copy_to({KY_DEVICE_CPU, 0}, weight, Py_None);
}

// `named` is a list of (name, copy).
LstmWeights pack_lstm(nb::handle named, nb::handle gate_order) {
  const ky_pack_lstm_options options = {sizeof options, parse_gate_order(gate_order)};
  std::vector<const char*> names;
  std::vector<ky_tensor> tensors;
  for (const nb::handle item : named) {
    names.push_back(nb::cast<const char*>(item[0]));
    tensors.push_back(nb::cast<const DeviceArray&>(item[1]).tensor());
  }
  ky_lstm_weights* handle = nullptr;
  run(kLargeWork, [&](ky_context* context) {
    return ky_pack_lstm(context, names.data(), tensors.data(), static_cast<int32_t>(names.size()),
                        &options, &handle);
  });
  LstmWeights weights = {{handle, ky_lstm_weights_destroy}};
  check(ky_lstm_weights_shape(handle, &weights.shape));
  return weights;
}

// The results take their shapes and type from x, so the core would blame them for these faults.
void check_sequence(const Operand& x, const ky_lstm_shape& model) {
  if (x.rank() < 2 || x.rank() > 3 || x.shape().back() != model.input) {
    throw nb::value_error(
        nb::str("lstm: x has shape {}; expected 3 dimensions, or 2 with no batch, the last of {}")
            .format(to_tuple(x.shape()), model.input)
            .c_str());
  }
  if (x.dtype().code != KY_CODE_FLOAT || x.dtype().bits != 32) {
    throw nb::type_error(
        nb::str("lstm: x has type {}; expected float32").format(dtype_name(x.dtype())).c_str());
  }
}

nb::object lstm(nb::handle weights_object, nb::handle x_object, nb::handle h0_object,
                nb::handle c0_object, nb::handle lengths_object, nb::handle batch_first_object,
                nb::handle stream) {
  const char* op = "lstm";
  const auto& weights = nb::cast<const LstmWeights&>(weights_object);
  const ky_lstm_shape& model = weights.shape;
  const ky_dtype f32 = ky_dtype_of(KY_F32);
  Operand x(x_object, {op, "x", Role::kValues, f32});
  Operand h0(h0_object, {op, "h0", Role::kValues, f32, true});
  Operand c0(c0_object, {op, "c0", Role::kValues, f32, true});
  Operand lengths(lengths_object, {op, "lengths", Role::kIndex, {}, true, true});
  check_sequence(x, model);
  const bool is_batched = x.rank() == 3;
  const int32_t batch_first = is_batched ? parse_flag(batch_first_object, "batch_first") : 0;

  Shape sequence, state;
  sequence.append(x.shape().first(x.rank() - 1));
  sequence.append(model.directions * model.hidden);
  state.append(model.layers * model.directions);
  if (is_batched) state.append(x.shape()[1 - batch_first]);
  state.append(model.hidden);
  Result y(op, Py_None, x, sequence), hn(op, Py_None, x, state), cn(op, Py_None, x, state);
  for (Operand* operand : {&x, &h0, &c0, &y.operand(), &hn.operand(), &cn.operand()}) {
    if (!is_batched && operand->rank() > 0) operand->insert_axis(1);
  }

  ky_lstm_options options = {sizeof options, h0.get(),      c0.get(),   hn.get(),
                             cn.get(),       lengths.get(), batch_first};
  const auto depth = static_cast<double>(4 * model.layers * (model.input + model.hidden));
  run(std::array{&x, &h0, &c0, &lengths, &y.operand(), &hn.operand(), &cn.operand()},
      {work_of_products(y.elements(), depth), stream, weights_object},
      [&](ky_context* context, ky_stream* queue) {
        options.stream = queue;
        return ky_lstm(context, y.get(), x.get(), weights.handle.get(), &options);
      });
  return nb::make_tuple(y.finish(), nb::make_tuple(hn.finish(), cn.finish()));
}

}  // namespace

void bind_lstm(nb::module_& module) {
  using Self = const LstmWeights&;
  nb::class_<LstmWeights>(module, "LstmWeights", nb::is_final())
      .def_prop_ro("layers", [](Self self) { return self.shape.layers; })
      .def_prop_ro("directions", [](Self self) { return self.shape.directions; })
      .def_prop_ro("input", [](Self self) { return self.shape.input; })
      .def_prop_ro("hidden", [](Self self) { return self.shape.hidden; });
  define<copy_weight>(module, "copy_weight");
  define<pack_lstm>(module, "pack_lstm");
  define<lstm>(module, "lstm");
}

}  // namespace ky::python
