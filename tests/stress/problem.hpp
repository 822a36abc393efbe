// Calls of any operation, made from its description, with known answers. Running one takes no
// memory beyond what the library takes, so that a failed allocation is always the library's to deal
// with.
#pragma once

#include <array>
#include <random>

#include "support/operations.hpp"

namespace ky::test {

enum class Way {
  direct,
  prepared,
  streamed,
  one_liner,  ///< ky_sgemm, so only for a plain product
};
inline constexpr std::array kWays{Way::direct, Way::prepared, Way::streamed};

/// A problem that can't have a form stays plain.
enum class Form {
  plain,
  in_place,  ///< an input lies in the output, and has to be copied
  batched,   ///< the output and the first input gain a dimension, for several kernel calls
};
inline constexpr std::array kForms{Form::plain, Form::in_place, Form::batched};

class Problem {
 public:
  /// `sample` is as ky_sample takes it. The answer comes from a context of its own, on one thread:
  /// from the reference of a plugin's operation, and else from the scalar plugin.
  Problem(const std::string& op, const std::string& sample, Form wanted = Form::plain);

  /// From an endless list that is the same in all processes. It takes the operations in turn, and
  /// varies the options, form and sizes of their samples.
  static Problem numbered(int number, int largest_size);

  /// For the scenarios that need a call which gains from threads.
  static Problem product(const std::string& sizes = "96x96x96") { return {"gemm", sizes}; }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Form form() const { return form_; }

  ky_status prepare(ky_context* context, ky_prepared** prepared);

  /// Resets the operands, and makes and destroys whatever handles the way needs.
  ky_status run(ky_context* context, Way way);

  /// Ends the process unless the last run gave the right answer, or ran out of memory and wrote
  /// nothing.
  void judge(ky_status status) const;

  /// Ends the process unless it gives the right answer.
  void solve(ky_context* context, Way way);

  /// Compares its first output with that of a copy of it.
  [[nodiscard]] bool has_the_bits_of(const Problem& copy) const;

 private:
  using Contents = std::vector<std::vector<std::byte>>;  ///< of each operand

  void fill(int operand, std::minstd_rand& random);
  void find_answer();
  [[nodiscard]] bool is_right(int operand) const;
  [[nodiscard]] std::array<void*, KY_MAX_OPERANDS> pointers();

  const ky_op* op_ = nullptr;
  ky_op_problem problem_{.size = sizeof problem_};
  std::string name_;
  Form form_ = Form::plain;
  int in_output_ = 0;  ///< the operand that shares the first one's memory
  Contents initial_, present_, expected_;
};

/// Gives the sample other sizes, from 1 to `largest`. Those that were equal stay so.
std::string resized(const std::string& sample, double largest, std::minstd_rand& random);

/// Chooses a kernel for a sample that is never run, and so may be of any size.
ky_status choose_for(const char* op, const std::string& sample);

/// Puts docs/examples/norm_plugin.c on the plugin path, so that some operation is a plugin's.
void add_example_plugin();

/// Unless `condition` holds, ends the process with status 1, and says what was expected.
void require(bool condition, const char* what, const char* subject = "");

/// The same for a call that has to succeed.
void require_ok(ky_status status, const char* subject = "");

std::string report_of(ky_context* context);

}  // namespace ky::test
