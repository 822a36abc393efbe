// All that the selector, verifier, tuner, cache and report know of an operation.
#pragma once

#include <kernelyard/plugin.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace ky::core {

/// A kernel's operands, by the slots that plugin.h gives each operation.
using Slots = std::array<void*, 10>;

/// A class of problems that share one choice of kernel.
struct ClassKey {
  std::uint64_t kind = 0;   ///< types, layouts and options; a kernel is verified once for each kind
  std::uint64_t sizes = 0;  ///< size buckets, and whatever else only bears on speed

  friend bool operator==(const ClassKey&, const ClassKey&) = default;
};

class Device;
class Operation;
class Queue;
struct Kernel;

struct Request {
  const Operation* op = nullptr;
  const void* problem = nullptr;
  ClassKey key;
  void* const* slots = nullptr;  ///< the caller's data: only indices are read, and may be null
  const Device* home = nullptr;  ///< where that data is; unless it is the host, all slots are null
  Queue* queue = nullptr;        ///< whose earlier work a race should wait for
};

/// What a kernel's results are held to.
struct Rigour {
  bool exact = false;      ///< the documented order of operations
  bool on_device = false;  ///< which may flush subnormals
  bool any_order = false;  ///< even for what the CPU always does in the order of the plain loop
  bool half_sums = false;  ///< KY_KERNEL_HALF_ACCUMULATE
};

/// A problem with data of its own, to verify or time a kernel on.
class Trial {
 public:
  Trial() = default;
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  virtual ~Trial() = default;

  [[nodiscard]] virtual const void* problem() const = 0;
  [[nodiscard]] virtual Slots slots() = 0;
  [[nodiscard]] virtual std::string describe() const = 0;

  /// In any unit that is in proportion to time, and the same as Profile::work's.
  [[nodiscard]] virtual double work() const = 0;

  /// Puts back what the outputs held at first.
  virtual void reset() = 0;

  /// What is wrong after one run since `reset`, or nothing. A stand-in checks only as much as it
  /// can cheaply.
  [[nodiscard]] virtual std::string fault(ky_status status, Rigour rigour) = 0;
};

using Trials = std::vector<std::unique_ptr<Trial>>;

struct Profile {
  ky_type type = 0;
  std::string class_name;  ///< names the ClassKey, and no other
  std::string example;     ///< the problem, as a JSON object
  double work = 0;         ///< roughly nanoseconds on one core
  double bytes = 0;        ///< the memory that it touches
  int packed_slot = -1;    ///< where a kernel's own layout goes, if an operand is packed
};

/// How far a stand-in has to shrink.
struct StandInLimits {
  double work, bytes;
};

enum class Access { read, write, update };

/// The elements of one operand that a problem covers.
struct Extent {
  struct Side {
    std::int64_t size;
    std::int64_t* stride;  ///< its field in the problem; null only in an operand that is dense
    std::int64_t fixed_stride = 0;
  };

  int slot;
  ky_type type;
  Access access;
  std::vector<Side> sides;
};

/// What it takes to move a problem to a device.
struct Footprint {
  std::vector<Extent> extents;  ///< none for an absent operand
  int packed_slot = -1;
};

/// Lets the kernels of a simpler operation join the race. Each function stands for the kernel's
/// own, takes a call with the problem of the operation that is lowered, and throws nothing.
struct Lowering {
  const char* op;
  const char* (*declines)(const Kernel& kernel, const ky_call& call);
  double (*estimate)(const Kernel& kernel, const ky_call& call);
  ky_status (*run)(const Kernel& kernel, const ky_call& call, void* const* slots);
};

class Operation {
 public:
  constexpr Operation(const char* own_name, const char* lowered_to,
                      const Lowering* own_lowering = nullptr)
      : name(own_name), kernel_op(lowered_to), lowering(own_lowering) {}

  const char* name;       ///< in the report and in pins
  const char* kernel_op;  ///< the `op` of the kernels that compute it
  const Lowering* lowering;

  [[nodiscard]] bool takes(std::string_view op) const {
    return op == kernel_op || (lowering != nullptr && op == lowering->op);
  }

  /// Points into `problem`, whose strides the caller may then change.
  [[nodiscard]] virtual Footprint footprint(void* problem) const = 0;

  [[nodiscard]] virtual Profile profile(const Request& request) const = 0;

  /// Why the reproducible order is too inaccurate for a caller who has not asked for it, or null.
  [[nodiscard]] virtual const char* objection_to_order(const void* /*problem*/) const {
    return nullptr;
  }

  /// Small problems of the request's kind and of awkward sizes, smallest first.
  [[nodiscard]] virtual Trials samples(const Request& request) const = 0;

  [[nodiscard]] virtual std::unique_ptr<Trial> stand_in(const Request& request,
                                                        StandInLimits limits) const = 0;

 protected:
  ~Operation() = default;
};

}  // namespace ky::core
