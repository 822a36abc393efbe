// A call on tensors, on its way to a kernel.
//
// An operation derives from Job. Its constructor validates the arguments, and `lower` reduces them
// to a problem of plugin.h and a loop around it. Overlap, empty sizes, packed layouts, errors,
// devices, streams and prepared calls are then the same for every operation, and are handled here.
#pragma once

#include "context.hpp"
#include "error.hpp"
#include "ops/nest.hpp"
#include "ops/packed.hpp"
#include "runtime/stream.hpp"

namespace ky::core {

class Rollback;

struct Operand : View {
  enum class Role {
    absent,
    input,
    output,
    fixed,  ///< an input that the library owns, such as a packed snapshot
  };

  const char* name = "";
  Role role = Role::absent;
  bool is_checked_index = false;  ///< `check_indices` reads it
  bool may_stay_on_host = false;  ///< in a call on a device

  [[nodiscard]] bool present() const { return role != Role::absent; }

  /// Whether the caller passes memory for it.
  [[nodiscard]] bool borrowed() const {
    return count > 0 && (role == Role::input || role == Role::output);
  }

  void set_input(const ky_tensor* tensor, const char* argument);
  void set_output(const ky_tensor* tensor, const char* argument);
  void set_fixed(const View& view, const char* argument);

  void expect_memory() const;
  void expect_type(ky_type expected, const char* whose) const;
  void expect_floating() const;
  void expect_rank(int least, int most) const;
  void expect_shape(const Dims& expected, int expected_rank, const char* whose) const;
  void expect_broadcast(const Dims& expected, int expected_rank, const char* whose) const;
};

using Operands = std::array<Operand, most_operands>;

/// Whether `one`, which is among `all`, may share memory with an output other than itself.
bool overlaps_an_output(const Operands& all, const Operand& one);

class Job {
 public:
  /// In ky_run's order, with the main output first.
  Operands operands;

  /// Runs the job once: to its end, or on the stream in its options.
  void perform(const Context& context);

  /// The same as a part of another job, on that one's queue. Null is for host memory.
  void perform_within(const Context& context, Queue* queue);

  /// Makes a prepared call of a copy of the job.
  [[nodiscard]] ky_prepared* prepare(const Context& context) const;

  virtual ~Job() = default;

 protected:
  explicit Job(const Operation& op) : op_(&op) {}
  Job(const Job&) = default;
  Job& operator=(const Job&) = default;

  [[nodiscard]] virtual std::unique_ptr<Job> clone() const = 0;

  /// Roughly nanoseconds on one core. It is asked before `lower`.
  [[nodiscard]] virtual double work() const = 0;

  /// Lowers, binds and runs, once overlap is out of the way. `queue` is null for host memory.
  virtual void compute(const Context& context, Queue* queue);

  /// Sets the problem, and the members below, from the operands' strides.
  virtual void lower(const Context& context) = 0;

  [[nodiscard]] virtual const void* problem() const = 0;
  [[nodiscard]] virtual ClassKey classify(const Slots& slots) const = 0;

  /// Throws if an index is out of range, and names the first.
  virtual void check_indices(const Slots& /*slots*/) const {}

  /// Calls the kernel at each position of `loop_`.
  virtual void run(const Binding& binding, const Slots& slots) const;

  /// The loop of `run`, for an override that makes further calls within one rollback.
  void run_loop(const Binding& binding, const Slots& slots, Rollback& rollback) const;

  /// Whether `run` comes down to one call of the kernel.
  [[nodiscard]] virtual bool is_one_call() const { return loop_.empty(); }

  void raise(ky_status status, const Binding& binding, const Slots& slots) const;

  void set_stream(const ky_stream* stream) {
    stream_ = stream != nullptr ? stream->stream.get() : nullptr;
  }

  const Operation* op_;
  const Packed* packed_ = nullptr;
  const Device* device_ = nullptr;  ///< where the operands are, by the time of `lower`

  bool has_work_ = true;
  Nest loop_;                                                       ///< its strides go by operand
  std::array<int, most_operands> slot_of_{0, 1, 2, 3, 4, 5, 6, 7};  ///< each operand's slot
  const Layouts* layouts_ = nullptr;  ///< if the problem says `packed`
  int packed_slot_ = 0;

 private:
  friend class PreparedCall;

  /// A reference to a function of a queue. Unlike std::function, it never allocates.
  class Work {
   public:
    template <class Body>
    Work(const Body& body)  // NOLINT(*-explicit-*)
        : body_(&body),
          call_([](const void* own, Queue* queue) { (*static_cast<const Body*>(own))(queue); }) {}
    void operator()(Queue* queue) const { call_(body_, queue); }

   private:
    const void* body_;
    void (*call_)(const void*, Queue*);
  };

  [[nodiscard]] Slots slots() const;
  [[nodiscard]] Request request(const Slots& slots, Queue* queue) const;
  void add_layout(const Binding& binding, Slots& slots) const;

  /// Throws unless the operands have memory, and the outputs are apart. Gives whether any is on a
  /// device.
  bool check_memory() const;

  /// Sets `device_`, and moves packed operands there.
  void locate(const Context& context);

  /// Calls `work_on` with the queue that the job belongs on, if any. Or else leaves a copy of the
  /// job with a CPU stream's thread.
  void submit(const Context& context, Stream* stream, const Work& work_on);

  /// Copies the inputs that overlap an output, and computes.
  void execute(const Context& context, Queue* queue);

  /// As check_indices, for operands anywhere. False if the queue is dropping its work.
  bool check_indices_on(Queue* queue, const Slots& slots) const;

  Stream* stream_ = nullptr;
};

/// Whether each size is from 1 to 2^Bits.
template <int Bits, class... Sizes>
bool are_sizes_below(Sizes... sizes) {
  return ((static_cast<std::uint64_t>(sizes) - 1) | ...) >> Bits == 0;
}

/// The bodies of ky_<op> and ky_prepare_<op>.
template <class SomeJob, class... Args>
ky_status perform_job(ky_context* context, Args... args) {
  return guard([&] { SomeJob(args...).perform(Context::of(context)); });
}

template <class SomeJob, class... Args>
ky_status prepare_job(ky_context* context, ky_prepared** prepared, Args... args) {
  return guard([&] {
    ky_prepared*& result = required(prepared, "prepared");
    result = SomeJob(args...).prepare(Context::of(context));
  });
}

}  // namespace ky::core
