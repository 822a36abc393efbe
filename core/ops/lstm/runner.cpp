#include "ops/lstm/runner.hpp"

#include "error.hpp"
#include "ops/operations.hpp"
#include "runtime/queue.hpp"

namespace ky::core::lstm {
namespace {

constexpr Slots no_indices{};

}  // namespace

Runner Runner::rehearsal(const Context& context, const Device* device, Queue* queue,
                         Script* script) {
  Runner runner(context, device, queue);
  runner.rehearses_ = true;
  runner.to_write_ = script;
  return runner;
}

Runner Runner::performance(const Context& context, Queue* queue, const Script* script,
                           const Tally& tally, Rollback& rollback) {
  Runner runner(context, queue != nullptr ? &queue->device() : nullptr, queue);
  runner.to_follow_ = script;
  runner.tally_ = tally;
  runner.rollback_ = &rollback;
  return runner;
}

void Runner::secure(ScratchReserve& reserve, std::size_t scratch_bytes) const {
  if (rehearses_ || tally_.calls == 1) return;
  if (!tally_.take_only_scratch || !reserve.take(scratch_bytes)) rollback_->save();
}

// Where the composition is no way out either, binding an "lstm" kernel gives the better error.
bool Runner::fuses(const Problem& problem) {
  if (to_follow_ != nullptr) return to_follow_->decisions[position_.decisions++];
  const Options& options = context_->options();
  const Pin* pin = options.pin_for(lstm_operation.name);
  const Request request{&lstm_operation, &problem, {}, no_indices.data(), device_, queue_};
  const bool fused =
      (pin != nullptr || options.pin_for(lstm_gates_operation.name) == nullptr) &&
      (context_->accepts(request, problem.type) || (pin != nullptr && !pin->kernel.empty()) ||
       context_->field(lstm_as_gates_operation, device_).kernels.empty());
  if (to_write_ != nullptr) to_write_->decisions.push_back(fused);
  return fused;
}

Binding Runner::bind(const Operation& op, const void* problem, ClassKey key) {
  if (to_follow_ != nullptr) {
    Binding binding = to_follow_->bindings[position_.bindings++].on(queue_);
    binding.call.problem = problem;
    return binding;
  }
  const Request request{&op, problem, key, no_indices.data(), device_, queue_};
  // A new choice would take memory, so the performance stays with the rehearsal's.
  if (!rehearses_) return context_->bind(request, Effort::repeated, nullptr);
  if (to_write_ == nullptr) return context_->bind(request, Effort::prompt, nullptr);

  if (to_write_->first_op == nullptr && &op != &gemm_operation) {
    to_write_->first_op = &op;
    if (&op == &lstm_operation) {
      to_write_->first_problem = *static_cast<const Problem*>(problem);
    } else {
      to_write_->first_problem = *static_cast<const GatesProblem*>(problem);
    }
  }
  return to_write_->bindings.emplace_back(context_->bind(request, Effort::patient, nullptr));
}

void Runner::run(const Binding& binding, const Slots& slots) {
  if (rehearses_) {
    ++tally_.calls;
    tally_.most_threads = std::max(tally_.most_threads, binding.call.threads);
    tally_.take_only_scratch = tally_.take_only_scratch && takes_only_scratch(binding);
    return;
  }
  if (const ky_status status = binding(slots.data()); status != KY_OK) binding.raise(status);
  rollback_->note_write();
}

bool Runner::needs_memory(int64_t bytes) const {
  if (bytes == 0) return false;
  if (queue_ != nullptr && queue_->capturing()) {
    fail(KY_ERROR_VALUE,
         "this LSTM needs temporary memory on {}, which would not last for a captured stream",
         device_->name);
  }
  return !rehearses_;
}

Runner::Memory Runner::memory(int64_t bytes) const {
  if (!needs_memory(bytes)) return {};
  if (device_ != nullptr) return {.on_device = device_->allocate(bytes)};
  return {.on_host = scratch(bytes)};
}

Runner::Memory Runner::upload(const void* from, int64_t bytes) const {
  if (!needs_memory(bytes)) return {};
  return {.on_device = device_->upload(from, bytes)};
}

}  // namespace ky::core::lstm
