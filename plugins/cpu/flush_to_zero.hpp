// The CPU's mode in which subnormal numbers are 0, and so take no longer than any others.
#pragma once

#include <cstdint>

namespace ky::cpu {

/// Sets it on this thread, for the length of a scope.
class FlushToZero {
 public:
  FlushToZero() { set(callers_ | flushing); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { set(callers_); }

 private:
  // The clobbers keep loads and stores, and so the arithmetic between them, inside the scope.
#if defined(__x86_64__)
  using Mode = std::uint32_t;
  static constexpr Mode flushing = 0x8040;  // MXCSR's FTZ and DAZ
  static Mode get() { return __builtin_ia32_stmxcsr(); }
  static void set(Mode mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
  using Mode = std::uint64_t;
  static constexpr Mode flushing = 1 << 24;  // FPCR's FZ
  static Mode get() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = int;
  static constexpr Mode flushing = 0;
  static Mode get() { return 0; }
  static void set(Mode /*mode*/) {}
#endif

  Mode callers_ = get();
};

}  // namespace ky::cpu
