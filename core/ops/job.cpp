#include "ops/job.hpp"

#include "ops/copy.hpp"
#include "ops/names.hpp"
#include "ops/overlap.hpp"
#include "ops/rollback.hpp"
#include "runtime/queue.hpp"

namespace ky::core {

void Operand::set_input(const ky_tensor* tensor, const char* argument) {
  assign(tensor, argument);
  name = argument;
  role = Role::input;
}

void Operand::set_output(const ky_tensor* tensor, const char* argument) {
  set_input(tensor, argument);
  role = Role::output;
  if (may_overlap_itself(*this)) {
    fail(KY_ERROR_VALUE, "{} may overlap itself (shape {}, strides {}), which an output must not",
         name, shape_text(), core::shape_text(strides, rank));
  }
}

void Operand::set_fixed(const View& view, const char* argument) {
  static_cast<View&>(*this) = view;
  name = argument;
  role = Role::fixed;
}

void Operand::expect_memory() const {
  if (!borrowed()) return;
  if (data == nullptr) {
    fail(KY_ERROR_VALUE, "{} has the shape {}, but its data is null", name, shape_text());
  }
  if (reinterpret_cast<std::uintptr_t>(data) <= static_cast<std::uintptr_t>(-low)) {
    fail(KY_ERROR_VALUE, "{} has the strides {}, which reach below address 0", name,
         core::shape_text(strides, rank));
  }
  if (!is_host(device) && address(data) % size_of(type) != 0) {
    fail(KY_ERROR_VALUE,
         "{} is misaligned: on a device, {} needs an address that is a multiple of {}", name,
         type_name(type), size_of(type));
  }
}

void Operand::expect_type(ky_type expected, const char* whose) const {
  if (type == expected) return;
  fail(KY_ERROR_TYPE, "{} is {}; expected {}, {}", name, type_name(type), type_name(expected),
       whose);
}

void Operand::expect_floating() const {
  if (is_floating(type)) return;
  fail(KY_ERROR_TYPE, "{} is {}; expected f32, f64, f16 or bf16", name, type_name(type));
}

void Operand::expect_rank(int least, int most) const {
  if (rank >= least && rank <= most) return;
  fail(KY_ERROR_VALUE, "{} has the shape {}; expected {} dimension{}", name, shape_text(),
       least == most         ? text("{}", least)
       : most == KY_MAX_RANK ? text("at least {}", least)
                             : text("{} to {}", least, most),
       least == 1 && (most == 1 || most == KY_MAX_RANK) ? "" : "s");
}

void Operand::expect_shape(const Dims& expected, int expected_rank, const char* whose) const {
  bool same = rank == expected_rank;
  for (int dim = 0; same && dim < rank; ++dim) same = shape[dim] == expected[dim];
  if (same) return;
  fail(KY_ERROR_VALUE, "{} has the shape {}; expected {}, {}", name, shape_text(),
       core::shape_text(expected, expected_rank), whose);
}

void Operand::expect_broadcast(const Dims& expected, int expected_rank, const char* whose) const {
  bool fits = rank <= expected_rank;
  for (int dim = 0; fits && dim < rank; ++dim) {
    fits = shape[dim] == 1 || shape[dim] == expected[dim + expected_rank - rank];
  }
  if (fits) return;
  fail(KY_ERROR_VALUE, "{} has the shape {}; expected one that broadcasts to {}, {}", name,
       shape_text(), core::shape_text(expected, expected_rank), whose);
}

bool overlaps_an_output(const Operands& all, const Operand& one) {
  return one.borrowed() && std::any_of(all.begin(), all.end(), [&](const Operand& other) {
           return other.role == Operand::Role::output && &other != &one &&
                  may_overlap(other, one) && other.device == one.device;
         });
}

Slots Job::slots() const {
  Slots slots{};
  for (int i = 0; i < most_operands; ++i) slots[slot_of_[i]] = operands[i].data;
  return slots;
}

void Job::add_layout(const Binding& binding, Slots& slots) const {
  if (layouts_ == nullptr) return;
  slots[packed_slot_] = layouts_->get(binding, slots);
}

Request Job::request(const Slots& slots, Queue* queue) const {
  static constexpr Slots unreadable{};
  const Slots& seen = device_ != nullptr ? unreadable : slots;
  return {op_, problem(), classify(seen), seen.data(), device_, queue};
}

bool Job::check_memory() const {
  bool on_device = false;
  for (const Operand& operand : operands) {
    if (!operand.present()) continue;
    operand.expect_memory();
    on_device |= !is_host(operand.device);
    const bool further_output = operand.role == Operand::Role::output && &operand != &operands[0];
    if (further_output && overlaps_an_output(operands, operand)) {
      fail(KY_ERROR_VALUE, "{} overlaps another output", operand.name);
    }
  }
  return on_device;
}

void Job::perform(const Context& context) {
  const bool on_device = check_memory();
  if (!on_device && stream_ == nullptr) return execute(context, nullptr);
  if (on_device) locate(context);
  submit(context, stream_, [&](Queue* queue) { execute(context, queue); });
}

void Job::perform_within(const Context& context, Queue* queue) {
  if (check_memory()) locate(context);
  execute(context, queue);
}

void Job::execute(const Context& context, Queue* queue) {
  for (int i = 1; i < most_operands; ++i) {
    Operand& operand = operands[i];
    if (operand.role != Operand::Role::input || !overlaps_an_output(operands, operand)) continue;

    // A device copies only runs of bytes, so there the gaps come along.
    const bool on_host = is_host(operand.device);
    if (!on_host && queue->capturing()) {
      fail(KY_ERROR_VALUE,
           "{} overlaps an output, and a captured stream has no memory to copy it to",
           operand.name);
    }
    View copy = on_host ? dense_like(operand) : View(operand);
    const std::int64_t bytes = copy.high - copy.low;
    const Block host_memory = on_host ? allocate(bytes) : nullptr;
    const DeviceBlock device_memory = on_host ? nullptr : device_->allocate(bytes);
    copy.data = (on_host ? host_memory.get() : device_memory.get()) - copy.low;
    if (on_host) copy_elements(copy, operand);
    if (!on_host)
      queue->copy(device_memory.get(), operand.data + operand.low, bytes, KY_WITHIN_DEVICE);
    context.yard().record.add_copy(op_->name, operand.name, "overlaps an output", bytes);

    const Operand original = operand;
    operand.set_fixed(copy, operand.name);
    execute(context, queue);
    operand = original;
    return;
  }
  compute(context, queue);
}

void Job::compute(const Context& context, Queue* queue) {
  lower(context);
  Slots slots = this->slots();
  if (!has_work_) {
    check_indices_on(queue, slots);
    return;
  }
  const Binding binding = context.bind(request(slots, queue), Effort::prompt, nullptr);
  add_layout(binding, slots);
  run(binding, slots);
}

void Job::run(const Binding& binding, const Slots& slots) const {
  if (loop_.empty()) return raise(binding(slots.data()), binding, slots);

  // Each call of the kernel sees only a part of them.
  if (!check_indices_on(binding.queue, slots)) return;
  // While this is held, the scratch that the first call gets is kept for the others.
  const Scratch held = scratch(0);
  Rollback rollback(operands, slot_of_, slots, binding.queue);
  rollback.save_for(binding);
  rollback.around([&] { run_loop(binding, slots, rollback); });
}

void Job::run_loop(const Binding& binding, const Slots& slots, Rollback& rollback) const {
  loop_.for_each([&](const Offsets& offsets) {
    Slots moved = slots;
    for (int i = 0; i < most_operands; ++i) {
      void*& slot = moved[slot_of_[i]];
      if (slot != nullptr)
        slot = static_cast<std::byte*>(slot) + offsets[i] * size_of(operands[i].type);
    }
    raise(binding(moved.data()), binding, slots);
    rollback.note_write();
  });
}

void Job::raise(ky_status status, const Binding& binding, const Slots& slots) const {
  if (status == KY_OK) return;
  if (status == KY_ERROR_INDEX && !check_indices_on(binding.queue, slots)) return;
  binding.raise(status);
}

}  // namespace ky::core
