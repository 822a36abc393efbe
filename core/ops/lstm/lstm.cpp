// The LSTM's entry points and validation. Unlike other jobs, it is many problems.
#include "ops/copy.hpp"
#include "ops/extent.hpp"
#include "ops/job.hpp"
#include "ops/lstm/stack.hpp"
#include "ops/operations.hpp"
#include "ops/transfer.hpp"

namespace ky::core::lstm {
namespace {

/// Its operands have the slots of plugin.h's problem.
class LstmJob final : public Job {
 public:
  LstmJob(const ky_tensor* y, const ky_tensor* x, const ky_lstm_weights* weights,
          const ky_lstm_options* given)
      : Job(lstm_operation), weights_(required(weights, "weights").weights) {
    const ky_lstm_options options = read_struct(given, "options");
    operands[KY_LSTM_Y].set_output(y, "y");
    operands[KY_LSTM_X].set_input(x, "x");
    if (options.h0 != nullptr) operands[KY_LSTM_H0].set_input(options.h0, "h0");
    if (options.c0 != nullptr) operands[KY_LSTM_C0].set_input(options.c0, "c0");
    if (options.hn != nullptr) operands[KY_LSTM_HN].set_output(options.hn, "hn");
    if (options.cn != nullptr) operands[KY_LSTM_CN].set_output(options.cn, "cn");
    step_dim_ = checked_flag(options.batch_first, "batch_first") ? 1 : 0;
    check_shapes();
    if (options.lengths != nullptr) set_lengths(options.lengths);
    set_stream(options.stream);
    has_work_ = batch_ > 0 && (steps_ > 0 || options.hn != nullptr || options.cn != nullptr ||
                               options.lengths != nullptr);
  }

 private:
  [[nodiscard]] std::unique_ptr<Job> clone() const override {
    return std::make_unique<LstmJob>(*this);
  }

  void check_shapes() {
    const ky_lstm_shape& model = weights_->shape;
    for (const Operand& operand : operands) {
      if (operand.present()) operand.expect_type(KY_F32, "whatever the type of the weights");
    }
    const Operand& x = operands[KY_LSTM_X];
    x.expect_rank(3, 3);
    steps_ = x.shape[step_dim_];
    batch_ = x.shape[1 - step_dim_];
    x.expect_shape({x.shape[0], x.shape[1], model.input}, 3, "with the model's input size");
    operands[KY_LSTM_Y].expect_shape({x.shape[0], x.shape[1], model.directions * model.hidden}, 3,
                                     "with directions * hidden for each step of x");
    // Those that the caller leaves out are still kept in scratch memory.
    if (product(weights_->layers.size(), batch_, model.hidden) > product(largest_extent)) {
      fail(KY_ERROR_VALUE, "x is too large: the states of its {} sequences overflow", batch_);
    }
    for (const int state : {KY_LSTM_H0, KY_LSTM_C0, KY_LSTM_HN, KY_LSTM_CN}) {
      if (!operands[state].present()) continue;
      operands[state].expect_shape({std::ssize(weights_->layers), batch_, model.hidden}, 3,
                                   "which is [layers * directions, batch, hidden]");
    }
  }

  void set_lengths(const ky_tensor* tensor) {
    Operand& lengths = operands[KY_LSTM_LENGTHS];
    lengths.set_input(tensor, "lengths");
    lengths.may_stay_on_host = true;
    if (lengths.type != KY_I32) lengths.expect_type(KY_I64, "or i32");
    lengths.expect_shape({batch_}, 1, "one for each sequence");
    if (steps_ > INT32_MAX) {
      fail(KY_ERROR_VALUE, "x has {} steps; with lengths, the limit is {}", steps_, INT32_MAX);
    }
  }

  [[nodiscard]] double work() const override {
    const ky_lstm_shape& model = weights_->shape;
    const Problem widest{.steps = steps_,
                         .batch = batch_,
                         .input = std::max(model.input, model.directions * model.hidden),
                         .hidden = model.hidden};
    return product(work_of(widest), weights_->layers.size());
  }

  /// Checks them too. False if the queue is dropping its work.
  bool read_lengths(std::int32_t* to, void* data, Queue* queue) const {
    View given = operands[KY_LSTM_LENGTHS];
    given.data = static_cast<std::byte*>(data);
    std::optional<HostCopy> fetched;
    if (!is_host(given.device)) {
      const View& copy = fetched.emplace(dense_like(given));
      if (!queue->drain() || !transfer(*queue, copy, given) || !queue->drain()) return false;
      given = copy;
    }
    for (int64_t i = 0; i < batch_; ++i) {
      const void* place = given.data + i * given.strides[0] * size_of(given.type);
      const int64_t length = given.type == KY_I32
                                 ? detail::read(static_cast<const std::int32_t*>(place))
                                 : detail::read(static_cast<const int64_t*>(place));
      if (length < 0 || length > steps_) {
        fail(KY_ERROR_INDEX, "lengths[{}] is {}; expected 0 to {}, the steps of x", i, length,
             steps_);
      }
      to[i] = static_cast<std::int32_t>(length);
    }
    return true;
  }

  [[nodiscard]] Call call_on(const Slots& slots, const std::int32_t* lengths) const {
    const auto place = [&](int slot, int step_dim) -> Place {
      const Operand& operand = operands[slot];
      if (!operand.present()) return {};
      const Dims& strides = operand.strides;
      return {true, slots[slot], {strides[step_dim], strides[1 - step_dim], strides[2]}};
    };
    return {*weights_,
            steps_,
            batch_,
            place(KY_LSTM_Y, step_dim_),
            place(KY_LSTM_X, step_dim_),
            {place(KY_LSTM_H0, 0), place(KY_LSTM_C0, 0)},
            {place(KY_LSTM_HN, 0), place(KY_LSTM_CN, 0)},
            operands[KY_LSTM_LENGTHS].present(),
            lengths};
  }

  [[nodiscard]] Tally rehearse(const Context& context, Queue* queue, Script* script) const {
    Runner runner = Runner::rehearsal(context, device_, queue, script);
    run_layers(runner, call_on({}, nullptr));
    return runner.tally();
  }

  void perform_on(const Slots& slots, const Context& context, Queue* queue,
                  const Script* script) const {
    Scratch lengths(nullptr, release_scratch);
    if (operands[KY_LSTM_LENGTHS].present()) {
      lengths = scratch(batch_ * sizeof(std::int32_t));
      auto* to = static_cast<std::int32_t*>(lengths.get());
      if (!read_lengths(to, slots[KY_LSTM_LENGTHS], queue)) return;
    }
    const Tally tally = script != nullptr ? script->tally : rehearse(context, queue, nullptr);
    const Call call = call_on(slots, static_cast<const std::int32_t*>(lengths.get()));
    Rollback rollback(operands, slot_of_, slots, queue);
    Runner runner = Runner::performance(context, queue, script, tally, rollback);
    rollback.around([&] { run_layers(runner, call); });
  }

  void compute(const Context& context, Queue* queue) override {
    Slots slots{};
    for (int i = 0; i <= KY_LSTM_LENGTHS; ++i) slots[i] = operands[i].data;
    if (has_work_) perform_on(slots, context, queue, nullptr);
  }

  // The rest serves prepared calls, which keep the context alive.

  void lower(const Context& context) override {
    if (!has_work_) return;
    const auto script = std::make_shared<Script>();
    script->tally = rehearse(context, nullptr, script.get());
    op_ = script->first_op;
    context_ = &context;
    script_ = script;
  }

  [[nodiscard]] const void* problem() const override {
    return std::visit([](const auto& p) -> const void* { return &p; }, script_->first_problem);
  }

  [[nodiscard]] ClassKey classify(const Slots& /*slots*/) const override {
    return std::visit([](const auto& p) { return lstm::classify(p); }, script_->first_problem);
  }

  [[nodiscard]] bool is_one_call() const override { return false; }

  void run(const Binding& binding, const Slots& slots) const override {
    perform_on(slots, *context_, binding.queue, script_.get());
  }

  std::shared_ptr<const Weights> weights_;
  int step_dim_ = 0;
  int64_t steps_ = 0, batch_ = 0;
  const Context* context_ = nullptr;
  std::shared_ptr<const Script> script_;
};

}  // namespace
}  // namespace ky::core::lstm

using namespace ky::core;

ky_status ky_lstm(ky_context* context, const ky_tensor* y, const ky_tensor* x,
                  const ky_lstm_weights* weights, const ky_lstm_options* options) {
  return perform_job<lstm::LstmJob>(context, y, x, weights, options);
}

ky_status ky_prepare_lstm(ky_context* context, const ky_tensor* y, const ky_tensor* x,
                          const ky_lstm_weights* weights, const ky_lstm_options* options,
                          ky_prepared** prepared) {
  return prepare_job<lstm::LstmJob>(context, prepared, y, x, weights, options);
}
