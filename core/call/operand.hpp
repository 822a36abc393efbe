// A call's tensors, the checks that operations make of them, and whether they share memory.
#pragma once

#include "base/view.hpp"
#include "call/packed.hpp"

namespace ky::core {

struct Operand : View {
  enum class Role {
    absent,
    input,
    output,
    fixed,  ///< an input that the library owns, such as a packed snapshot
  };

  const char* name = "";
  Role role = Role::absent;
  int64_t slots = -1;                  ///< for an index, the length of what it points into
  const Packed::Part* part = nullptr;  ///< if it is a packed one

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
  void expect_types(std::uint32_t types) const;
  void expect_rank(int least, int most) const;
  void expect_shape(const Dims& expected, int expected_rank, const char* whose) const;
  void expect_broadcast(const Dims& expected, int expected_rank, const char* whose) const;
  /// As expect_shape. But an output that is being inferred, whose rank is -1, takes that shape.
  void match_shape(const Dims& expected, int expected_rank, const char* whose);
};

/// In the order of the operation's description. Those beyond it are never even constructed.
class Operands {
 public:
  explicit Operands(int count) : count_(count) {
    std::uninitialized_default_construct_n(begin(), count);
  }

  [[nodiscard]] int size() const { return count_; }
  [[nodiscard]] Operand* begin() { return reinterpret_cast<Operand*>(bytes_.data()); }
  [[nodiscard]] const Operand* begin() const {
    return reinterpret_cast<const Operand*>(bytes_.data());
  }
  [[nodiscard]] Operand* end() { return begin() + count_; }
  [[nodiscard]] const Operand* end() const { return begin() + count_; }
  Operand& operator[](int i) { return begin()[i]; }
  const Operand& operator[](int i) const { return begin()[i]; }

  /// Whether `one` of them may share memory with an output other than itself.
  [[nodiscard]] bool has_output_under(const Operand& one) const;

 private:
  int count_;
  alignas(Operand) std::array<std::byte, KY_MAX_OPERANDS * sizeof(Operand)> bytes_;
};

inline std::intptr_t address(const void* pointer) {
  return reinterpret_cast<std::intptr_t>(pointer);
}

/// Whether `a_bytes` from `a` on meet `b_bytes` from `b` on.
inline bool spans_meet(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  return address(a) < address(b) + b_bytes && address(b) < address(a) + a_bytes;
}

/// For views whose spans meet. Tells apart blocks of one matrix, and interleaved views.
bool elements_may_meet(const View& a, const View& b);

/// The data of a call that is being prepared may be null, so this does no arithmetic on pointers.
inline bool may_overlap(const View& a, const View& b) {
  return a.count > 0 && b.count > 0 && address(a.data) + a.low < address(b.data) + b.high &&
         address(b.data) + b.low < address(a.data) + a.high && elements_may_meet(a, b);
}

bool may_overlap_itself(const View& view);

}  // namespace ky::core
