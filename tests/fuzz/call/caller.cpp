#include "fuzz/call/caller.hpp"

#include <cctype>
#include <cstring>

#include "fuzz/target.hpp"

namespace ky::fuzz {
namespace {

/// Throws the outcome of a step that ends the call.
void step(ky_status status) {
  if (status != KY_OK) throw Outcome{status, ky_last_error()};  // NOLINT(*-exception-baseclass)
}

void stop_if(bool condition, const char* why) {
  if (condition) throw Outcome{KY_OK, why};  // NOLINT(*-exception-baseclass)
}

bool is_huge(const Tensor& tensor) { return tensor.kind == Tensor::Kind::huge; }

class Caller {
 public:
  Caller(ky_context* context, const ky_op& op, const Line& call, const Memory& memory)
      : context_(context),
        op_(op),
        call_(call),
        memory_(memory),
        via_(static_cast<Via>(static_cast<std::uint64_t>(call.number("via")) %
                              static_cast<int>(Via::kCount))),
        only_prepare_(std::ranges::any_of(memory.tensors(), is_huge)) {
    for (const ky_op_operand& operand : test::named(op.operands)) {
      const Tensor* tensor = operands_.emplace_back(memory.find(operand.name));
      raw_.push_back(tensor != nullptr ? &tensor->raw : nullptr);
    }
    if (via_ == Via::stream || via_ == Via::prepared_on_stream) {
      ky_stream* stream = nullptr;
      expect_ok(ky_stream_create(context, {KY_DEVICE_CPU, 0}, &stream));
      stream_.reset(stream);
    }
  }

  void call() {
    if (call_.name.starts_with("pack_")) return pack();
    if (call_.name == "copy") {
      step(ky_copy(context_, raw_[0], raw_[1], stream_.get()));
    } else if (!is_one_liner() || !(multiply() || move_elements())) {
      by_name();
    }
    if (stream_) step(ky_stream_wait(stream_.get()));
  }

 private:
  /// In memory of just the size that they claim.
  const ky_invoke_options* options_with(ky_stream* stream) {
    for (const ky_op_attribute& own : test::named(op_.attributes)) {
      const std::string* value = call_.find(own.name);
      if (value == nullptr) continue;
      const bool is_word = own.kind != KY_ATTRIBUTE_REAL && std::isalpha((*value)[0] & 127) != 0;
      attributes_.push_back({own.name, call_.real(own.name), is_word ? value->c_str() : nullptr});
    }
    const ky_invoke_options options{static_cast<std::size_t>(call_.number("bytes", sizeof options)),
                                    attributes_.data(), attributes_.size(), stream};
    const bool plausible = options.size >= sizeof options.size && options.size <= 4096;
    options_ = std::vector<char>(plausible ? options.size : sizeof options.size,
                                 static_cast<char>(call_.number("tail")));
    std::memcpy(options_.data(), &options, std::min(options_.size(), sizeof options));
    return reinterpret_cast<const ky_invoke_options*>(options_.data());
  }

  void by_name() {
    const bool prepares = only_prepare_ || via_ == Via::prepared || via_ == Via::prepared_on_stream;
    const ky_invoke_options* options = options_with(prepares ? nullptr : stream_.get());
    const auto most = static_cast<std::int32_t>(raw_.size());
    const auto count = std::clamp(call_.find("count") ? call_.small("count") : most, -1, most);
    ky_op_problem problem{.size = sizeof problem};
    for (int i = 0; i < most && via_ == Via::inference; ++i) {
      if ((op_.operands[i].flags & KY_OPERAND_OUTPUT) != 0) raw_[i] = nullptr;
    }
    const int given = prepares ? most : count;
    const ky_status inferred = ky_infer(context_, op_.name, raw_.data(), given, options, &problem);
    if (via_ == Via::inference) step(inferred);
    stop_if(via_ == Via::inference, "it is only inferred");
    prepares ? prepare_and_run(options, count)
             : step(ky_invoke(context_, op_.name, raw_.data(), count, options));
    expect(inferred == KY_OK, "ky_infer accepts what can be called");
  }

  void prepare_and_run(const ky_invoke_options* options, std::int32_t count) {
    const auto is_long = [](std::int64_t size) { return size > 512 && size < 1LL << 55; };
    stop_if(call_.name == "lstm" && only_prepare_ && raw_[0] != nullptr &&
                std::ranges::any_of(operands_[0]->shape, is_long),
            "preparing it would walk too many steps");
    ky_prepared* made = nullptr;
    const ky_status status =
        ky_prepare(context_, op_.name, raw_.data(), std::ssize(raw_), options, &made);
    const Handle<ky_prepared> prepared(made, ky_prepared_destroy);
    expect((status == KY_OK) == (made != nullptr), "only success gives a handle");
    step(status);
    stop_if(only_prepare_, "it is too large to run");
    std::vector<const void*> pointers(std::max(count, 1));
    for (int i = 0; i < count; ++i) pointers[i] = operands_[i] ? operands_[i]->start() : nullptr;
    step(ky_run_on(made, pointers.data(), count, stream_.get()));
  }

  /// For an LSTM, every tensor is a weight.
  void pack() {
    stop_if(only_prepare_, "it is too large to pack");
    std::vector<const char*> names;
    std::vector<ky_tensor> tensors;
    for (const Tensor& tensor : memory_.tensors()) {
      names.push_back(tensor.name.c_str());
      tensors.push_back(tensor.raw);
    }
    const std::int64_t size = call_.number(op_.attributes[0].name);
    const ky_pack_lstm_options order{.size = sizeof order, .gate_order = call_.small("gate_order")};
    ky_packed* packed = nullptr;
    ky_lstm_weights* weights = nullptr;
    step(call_.name == "pack_matrix" ? ky_pack_matrix(context_, raw_[0], size, &packed)
         : call_.name == "pack_index"
             ? ky_pack_index(context_, raw_[0], size, raw_[1], call_.small("out_of_range"), &packed)
             : ky_pack_lstm(context_, names.data(), tensors.data(), std::ssize(names), &order,
                            &weights));
    ky_packed_destroy(packed);
    ky_lstm_weights_destroy(weights);
    stop_if(true, "it is only packed");
  }

  /// A one-liner has three operands, no descriptors to be wrong but for their sizes, and few
  /// attributes.
  [[nodiscard]] bool is_one_liner() const {
    const auto is_plain = [](const ky_tensor* raw) {
      return raw != nullptr && raw->byte_offset == 0 && raw->dtype.lanes == 1 &&
             raw->device.device_type == KY_DEVICE_CPU;
    };
    const auto is_taken = [](const Line::Field& field) {
      return has(" via kernel alpha beta unique sorted out_of_range ", ' ' + field.key + ' ') &&
             field.value.find_first_not_of("-0123456789") == std::string::npos;
    };
    return via_ == Via::one_liner && !only_prepare_ && memory_.tensors().size() == 3 &&
           raw_.size() >= 3 && std::all_of(raw_.begin(), raw_.begin() + 3, is_plain) &&
           std::ranges::all_of(call_.fields, is_taken) &&
           (operands_[0]->type == KY_F32 || operands_[0]->type == KY_F64);
  }

  template <class T>
  [[nodiscard]] T* start(int operand) const {
    return static_cast<T*>(const_cast<void*>(operands_[operand]->start()));
  }

  /// False unless it is a scatter or a gather of dense vectors.
  bool move_elements() {
    const bool gathers = call_.name == "gather";
    const int data = gathers ? 1 : 0, index = gathers ? 2 : 1, values = gathers ? 0 : 2;
    const ky_type type = operands_[0]->type;
    const auto is_vector = [&](int i, ky_type own) {
      return raw_[i]->ndim == 1 && raw_[i]->strides == nullptr && operands_[i]->type == own;
    };
    if ((!gathers && call_.name != "scatter") || !is_vector(data, type) ||
        !is_vector(index, KY_I64) || !is_vector(values, type) ||
        raw_[index]->shape[0] != raw_[values]->shape[0]) {
      return false;
    }
    constexpr std::array<std::uint32_t, 5> kModes{0, KY_WRAP, KY_SKIP, KY_UNCHECKED, ~0U};
    const std::uint32_t flags = (call_.real("unique") != 0 ? KY_UNIQUE : 0) |
                                (call_.real("sorted") != 0 ? KY_SORTED : 0) |
                                kModes.at(std::min<std::uint64_t>(call_.number("out_of_range"), 4));
    const std::int64_t size = raw_[data]->shape[0], count = raw_[index]->shape[0];
    const auto* by = start<std::int64_t>(index);
    const auto move = [&]<class T>(auto gather, auto scatter, T) {
      step(gathers ? gather(context_, start<T>(0), start<T>(1), size, by, count, flags)
                   : scatter(context_, start<T>(0), size, by, start<T>(2), count, flags));
    };
    type == KY_F32 ? move(ky_gather_f32, ky_scatter_add_f32, 0.0F)
                   : move(ky_gather_f64, ky_scatter_add_f64, 0.0);
    return true;
  }

  /// False unless it is a product of matrices as BLAS has them.
  bool multiply() {
    const auto is_matrix = [&](int i) {
      return raw_[i]->ndim == 2 && raw_[i]->strides != nullptr &&
             operands_[i]->type == operands_[0]->type &&
             (raw_[i]->strides[1] == 1 || (i > 0 && raw_[i]->strides[0] == 1));
    };
    const std::int64_t *c = raw_[0]->shape, *a = raw_[1]->shape, *b = raw_[2]->shape;
    if (call_.name != "gemm" || !is_matrix(0) || !is_matrix(1) || !is_matrix(2) || c[0] != a[0] ||
        c[1] != b[1] || a[1] != b[0]) {
      return false;
    }
    const auto trans = [&](int i) { return raw_[i]->strides[1] == 1 ? KY_NO_TRANS : KY_TRANS; };
    const auto leading = [&](int i) { return raw_[i]->strides[trans(i) == KY_TRANS ? 1 : 0]; };
    const auto call = [&]<class T>(auto function, T) {
      step(function(context_, trans(1), trans(2), c[0], c[1], a[1], call_.real("alpha", 1),
                    start<T>(1), leading(1), start<T>(2), leading(2), call_.real("beta"),
                    start<T>(0), leading(0)));
    };
    operands_[0]->type == KY_F32 ? call(ky_sgemm, 0.0F) : call(ky_dgemm, 0.0);
    return true;
  }

  ky_context* context_;
  const ky_op& op_;
  const Line& call_;
  const Memory& memory_;
  Via via_;
  bool only_prepare_;
  std::vector<const Tensor*> operands_;
  std::vector<const ky_tensor*> raw_;
  std::vector<ky_attribute> attributes_;
  std::vector<char> options_;
  Handle<ky_stream> stream_{nullptr, ky_stream_destroy};
};

}  // namespace

const ky_op* description_of(ky_context* context, const std::string& name) {
  static const std::array kOthers{
      ky_op{.name = "copy", .operands = {{"to", KY_OPERAND_OUTPUT}, {"from"}}},
      ky_op{.name = "pack_matrix", .operands = {{"matrix"}}, .attributes = {{"rows"}}},
      ky_op{.name = "pack_index",
            .operands = {{"index"}, {"src_index"}},
            .attributes = {{"slots"}, {"out_of_range"}}},
      ky_op{.name = "pack_lstm", .attributes = {{"gate_order"}}}};
  for (const ky_op& op : kOthers) {
    if (name == op.name) return &op;
  }
  const ky_op* op = nullptr;
  ky_find_op(context, name.c_str(), &op);
  return op != nullptr && op->samples != nullptr && name == op->name ? op : nullptr;
}

Outcome make_call(ky_context* context, const ky_op& op, const Line& call,
                  const Memory& memory) try {
  Caller(context, op, call, memory).call();
  return {};
} catch (const Outcome& outcome) {
  return outcome;
}

}  // namespace ky::fuzz
